// Text as users save it. Windows PowerShell's `>` writes UTF-16, and some editors add a byte-order mark.
import { getBOMEncoding, legacyHookDecode } from '@exodus/bytes/encoding-lite.js';

/** UTF-8, or the encoding that a byte-order mark names. The mark itself is left out. */
export function decodeText(bytes: Uint8Array): string {
  return legacyHookDecode(bytes, 'utf-8');
}

/** A text file for a program that reads only UTF-8. A file with no byte-order mark is returned as it is. */
export function asUtf8(bytes: Buffer): Buffer {
  return getBOMEncoding(bytes) ? Buffer.from(decodeText(bytes)) : bytes;
}
