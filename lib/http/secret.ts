import { decodeText } from '../base/text.ts';
import { HttpClient } from './client.ts';

/** The data of a Secret, decoded from base64. */
export type SecretData = Readonly<Record<string, string | Buffer>>;

/** A key of a Secret, without the byte-order mark, CRLF and last blanks that `echo` and editors add. Empty is absent. */
export function textIn(secret: SecretData | undefined, key: string): string | undefined {
  const value = secret?.[key] ?? '';
  const text = typeof value === 'string' ? value.replace(/^\uFEFF/, '') : decodeText(value);
  return text.replaceAll('\r\n', '\n').trimEnd() || undefined;
}

/** The same client, with the CA and the client certificate that a Secret has under Flux's keys. */
export function withSecretTls({ settings }: HttpClient, secret: SecretData | undefined): HttpClient {
  const ca = textIn(secret, 'ca.crt') ?? textIn(secret, 'caFile');
  const [cert, key] = [textIn(secret, 'tls.crt'), textIn(secret, 'tls.key')];
  const tls = { ...settings.tls, ...(ca && { ca }), ...((cert || key) && { cert, key }) };
  return new HttpClient({ ...settings, tls });
}

/** The same client, for a server that may not see its client certificate. */
export function withoutClientCertificate({ settings }: HttpClient): HttpClient {
  return new HttpClient({ ...settings, tls: { ca: settings.tls?.ca } });
}
