import { readFileSync } from 'node:fs';
import { getSystemErrorMessage } from 'node:util';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';

/** Reads a file that the user named. Node's errors are reworded: they name system calls, and for a folder no path. */
export function readBytes(path: string): Buffer {
  try {
    return readFileSync(path);
  } catch (error) {
    const { errno, code } = error as NodeJS.ErrnoException;
    if (errno === undefined) throw error;
    throw new Error(`${path}: ${code === 'EISDIR' ? 'it is a folder, not a file' : getSystemErrorMessage(errno)}`);
  }
}

/** Decodes as UTF-8 unless a byte-order mark says otherwise: Windows PowerShell's `>` writes UTF-16. */
export function readText(path: string): string {
  return legacyHookDecode(readBytes(path), 'utf-8');
}
