import { LRUCache } from 'lru-cache';
import githubAppJwt from 'universal-github-app-jwt';
import { digestOf, isRecord, type JsonObject } from '../base/json.ts';
import type { HttpClient } from '../http/client.ts';
import { FetchError, statusError } from '../http/errors.ts';
import { textIn } from '../http/secret.ts';
import type { GitAccess } from './access.ts';

export interface GitHubApp {
  readonly id: string;
  readonly privateKey: string;
  /** When absent, the installation that has `repository`. */
  readonly installation?: string;
  /** `owner/name`. */
  readonly repository: string;
  readonly api: string;
}

/** GitHub's tokens last an hour. The key is a digest of the whole `GitHubApp`, so a hit needs the private key. */
const tokens = new LRUCache<string, string>({ max: 256, ttl: 45 * 60_000 });

function defaultApi({ hostname, origin }: URL): string {
  return hostname === 'github.com' || hostname.endsWith('.ghe.com') ? `https://api.${hostname}` : `${origin}/api/v3`;
}

export function gitHubAppOf(access: GitAccess, url: URL): GitHubApp | undefined {
  const [id, privateKey, installation, api = defaultApi(url)] = ['ID', 'PrivateKey', 'InstallationID', 'BaseURL'].map(
    (key) => textIn(access.secret, `githubApp${key}`),
  );
  if (!id && !privateKey && !installation) return undefined;
  if (!id || !privateKey) throw new FetchError('Invalid', 'the Secret needs both githubAppID and githubAppPrivateKey');
  if (installation && !/^\d+$/.test(installation)) {
    throw new FetchError('Invalid', "the Secret's githubAppInstallationID is not a number");
  }
  const repository = url.pathname.slice(1).replace(/\.git$/, '');
  return { id, privateKey, installation, repository, api: api.replace(/\/$/, '') };
}

function objectIn(body: Buffer): JsonObject {
  try {
    const value: unknown = JSON.parse(body.toString());
    return isRecord(value) ? value : {};
  } catch {
    return {};
  }
}

async function newToken(http: HttpClient, app: GitHubApp): Promise<string> {
  const id = /^\d+$/.test(app.id) ? Number(app.id) : app.id;
  const jwt = await githubAppJwt({ id, privateKey: app.privateKey }).catch(() => {
    throw new FetchError('Invalid', "the Secret's githubAppPrivateKey is not an RSA private key in PEM");
  });
  const call = async (method: 'GET' | 'POST', path: string): Promise<JsonObject> => {
    const headers = { accept: 'application/vnd.github+json', authorization: `Bearer ${jwt.token}` };
    const { status, body } = await http.request({ url: app.api + path, method, headers, maxBytes: 2 ** 20 });
    if (status >= 300) throw statusError(status, "the GitHub App's installation");
    return objectIn(body);
  };
  const installation = app.installation ?? Number((await call('GET', `/repos/${app.repository}/installation`)).id);
  const { token } = await call('POST', `/app/installations/${installation}/access_tokens`);
  if (typeof token !== 'string') throw new FetchError('Invalid', `${app.api} gave the GitHub App no token`);
  return token;
}

export async function installationToken(http: HttpClient, app: GitHubApp): Promise<string> {
  const key = digestOf(app);
  const known = tokens.get(key);
  if (known) return known;
  const token = await newToken(http, app);
  tokens.set(key, token);
  return token;
}

/** For a token that was refused, as after the App is installed again. */
export function forgetToken(app: GitHubApp): void {
  tokens.delete(digestOf(app));
}
