import { once } from '../base/once.ts';
import type { HttpClient, HttpRequest, HttpResponse } from '../http/client.ts';
import { FetchError, statusError } from '../http/errors.ts';
import { textIn, withoutClientCertificate, withSecretTls } from '../http/secret.ts';
import type { GitAccess } from './access.ts';
import type { HttpAddress } from './address.ts';
import { codeCommitLogin, codeCommitRegion } from './codecommit.ts';
import { forgetToken, gitHubAppOf, installationToken } from './github-app.ts';
import { packetsOf, type Transport } from './packets.ts';

interface Login {
  readonly authorization?: string;
  readonly secrets: readonly string[];
  readonly onRefused?: () => void;
}

const DISCOVERY = '/info/refs';
const DEADLINE_MS = 60_000;

function basic(username: string, password: string): Login {
  const encoded = Buffer.from(`${username}:${password}`).toString('base64');
  return { authorization: `Basic ${encoded}`, secrets: [password, encoded] };
}

async function loginFor(access: GitAccess, http: HttpClient, url: URL): Promise<Login> {
  const [username, password, token] = ['username', 'password', 'bearerToken'].map((key) => textIn(access.secret, key));
  const app = gitHubAppOf(access, url);
  if (app) return { ...basic('x-access-token', await installationToken(http, app)), onRefused: () => forgetToken(app) };
  if (password) return basic(username ?? 'git', password);
  if (token) return { authorization: `Bearer ${token}`, secrets: [token] };
  if (username) throw new FetchError('Invalid', 'the Secret has a username and no password');
  const region = codeCommitRegion(url);
  if (!region || !access.aws) return { secrets: [] };
  const identity = await access.aws().catch(() => {
    throw new FetchError('Unauthorized', 'there are no AWS credentials to sign for CodeCommit with');
  });
  const [user, signature] = codeCommitLogin(url, region, identity, new Date());
  const login = basic(user, signature);
  return { ...login, secrets: [...login.secrets, ...user.split('%')] };
}

function errorOf({ status }: HttpResponse): FetchError {
  if (status === 404) return new FetchError('NotFound', 'no such repository, or no right to read it (HTTP 404)');
  // Azure DevOps answers wrong credentials with a sign-in page and the status 203.
  return statusError(status === 203 ? 401 : status, 'the repository');
}

/** Git's smart HTTP protocol. */
export function httpTransport(access: GitAccess, address: HttpAddress): Transport {
  const own = withSecretTls(access.http, access.secret);
  const anonymous = withoutClientCertificate(own);
  const named = new URL(address.url);
  let base = address.url;
  let login: Login | undefined;
  const logIn = once(() => loginFor(access, own, named));

  const request = async (path: string, details: Omit<HttpRequest, 'url'>): Promise<HttpResponse> => {
    login = await logIn();
    const url = new URL(base + path);
    const isOwn = url.origin === named.origin;
    const response = await (isOwn ? own : anonymous).request({
      ...details,
      url,
      // Some hosts serve the smart protocol only to a client whose name starts with git/.
      headers: { ...details.headers, 'git-protocol': 'version=2', 'user-agent': 'git/kubeferry' },
      credentials: isOwn && login.authorization ? { authorization: login.authorization } : {},
      deadlineMs: DEADLINE_MS,
    });
    if (response.status === 200) return response;
    if (response.status < 500) login.onRefused?.();
    throw errorOf(response);
  };

  return {
    async advertise(maxBytes) {
      const { body, url } = await request(`${DISCOVERY}?service=git-upload-pack`, { maxBytes, gzip: true });
      // As in git, a redirect of the first request moves the repository for those that follow.
      if (url.pathname.endsWith(DISCOVERY)) base = url.origin + url.pathname.slice(0, -DISCOVERY.length);
      return packetsOf([body]);
    },
    async send(body, maxBytes) {
      const type = 'application/x-git-upload-pack';
      const headers = { 'content-type': `${type}-request`, accept: `${type}-result` };
      return packetsOf([(await request('/git-upload-pack', { method: 'POST', headers, body, maxBytes })).body]);
    },
    secrets: () => login?.secrets ?? [],
  };
}
