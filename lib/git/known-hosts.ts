import { createHash, createHmac } from 'node:crypto';
import { RE2JS } from 're2js';
import { FetchError } from '../http/errors.ts';

export interface KnownKey {
  readonly type: string;
  readonly key: Buffer;
  readonly revoked: boolean;
}

/** A host as `known_hosts` writes it. */
export function knownHostName(host: string, port: number): string {
  return port === 22 ? host : `[${host}]:${port}`;
}

function matchesPattern(pattern: string, name: string): boolean {
  if (!/[*?]/.test(pattern)) return pattern === name;
  return RE2JS.matches(RE2JS.quote(pattern).replaceAll('\\*', '.*').replaceAll('\\?', '.'), name);
}

function namesHost(hosts: string, name: string): boolean {
  if (hosts.startsWith('|1|')) {
    const [salt = '', hash] = hosts.slice(3).split('|');
    return createHmac('sha1', Buffer.from(salt, 'base64')).update(name).digest('base64') === hash;
  }
  const patterns = hosts.toLowerCase().split(',');
  const matching = patterns.filter((pattern) => matchesPattern(pattern.replace(/^!/, ''), name));
  return matching.length > 0 && !matching.some((pattern) => pattern.startsWith('!'));
}

/** The keys that an OpenSSH `known_hosts` file has for a host. Lines for certificate authorities are left out. */
export function knownKeys(file: string, name: string): KnownKey[] {
  return file.split('\n').flatMap((line) => {
    const fields = line.trim().split(/\s+/);
    const revoked = fields[0] === '@revoked';
    const [hosts = '', type, key] = fields.slice(Number(revoked));
    if (!type || !key || /^[#@]/.test(hosts) || !namesHost(hosts, name)) return [];
    return [{ type, key: Buffer.from(key, 'base64'), revoked }];
  });
}

/** Why the key that a server showed is refused, if it is. */
export function hostKeyRefusal(known: readonly KnownKey[], name: string, shown: Buffer): FetchError | undefined {
  const same = known.filter(({ key }) => key.equals(shown));
  const isRevoked = same.some(({ revoked }) => revoked);
  if (same.length > 0 && !isRevoked) return undefined;
  const fingerprint = `SHA256:${createHash('sha256').update(shown).digest('base64').replace(/=$/, '')}`;
  const cause = isRevoked ? 'is revoked in known_hosts' : 'is not the one in known_hosts';
  return new FetchError('Unverified', `the host key of ${name}, ${fingerprint}, ${cause}`);
}
