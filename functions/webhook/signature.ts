import { createHash, createHmac, timingSafeEqual } from 'node:crypto';

/** With lower-case names. */
export type Headers = Readonly<Record<string, string | undefined>>;

type Check = (value: string, token: string, body: Buffer, headers: Headers) => boolean;

/** In constant time, whatever the lengths. */
function isSame(a: string, b: string): boolean {
  const hash = (text: string): Buffer => createHash('sha256').update(text).digest();
  return timingSafeEqual(hash(a), hash(b));
}

function hmacAfter(prefix: string): Check {
  return (value, token, body) => isSame(value, prefix + createHmac('sha256', token).update(body).digest('hex'));
}

const standardWebhook: Check = (value, token, body, headers) => {
  const key = token.startsWith('whsec_') ? Buffer.from(token.slice('whsec_'.length), 'base64') : token;
  const hmac = createHmac('sha256', key).update(`${headers['webhook-id']}.${headers['webhook-timestamp']}.`);
  const expected = `v1,${hmac.update(body).digest('base64')}`;
  return key.length > 0 && value.split(' ').some((signature) => isSame(signature, expected));
};

/** By header. */
const CHECKS: Readonly<Record<string, Check>> = {
  // GitHub and Gitea.
  'x-hub-signature-256': hmacAfter('sha256='),
  'x-gitea-signature': hmacAfter(''),
  // Bitbucket. GitHub puts a SHA-1 here, which is not accepted.
  'x-hub-signature': hmacAfter('sha256='),
  // GitLab sends its secret token as it is, and signs with a signing token.
  'x-gitlab-token': (value, token) => isSame(value, token),
  'webhook-signature': standardWebhook,
};

export function claimsSignature(headers: Headers): boolean {
  return Object.keys(CHECKS).some((header) => headers[header]);
}

/** No request passes with an empty token. */
export function isSigned(headers: Headers, body: Buffer, token: string): boolean {
  const passes = ([header, check]: [string, Check]): boolean => check(headers[header] ?? '', token, body, headers);
  return token !== '' && Object.entries(CHECKS).some(passes);
}
