import { FetchError } from '../http/errors.ts';

export interface HttpAddress {
  readonly protocol: 'http';
  /** With no slash at the end. */
  readonly url: string;
}

export interface SshAddress {
  readonly protocol: 'ssh';
  /** Always in the form `ssh://user@host/path`. */
  readonly url: string;
  readonly user?: string;
  readonly host: string;
  readonly port: number;
  /** As `git upload-pack` is given it. */
  readonly path: string;
}

const SCP_STYLE = /^((?:[^@/:]+@)?(?:\[[^\]/]+\]|[^@/:]+)):(?!\/\/|:)(.+)$/;

/** No message quotes the URL, which may hold a password. */
const invalid = (cause: string): FetchError => new FetchError('Invalid', `the git URL ${cause}`);

function decode(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    throw invalid('has a % that is not an escape');
  }
}

function sshAddress(url: URL, scpPath: string | undefined): SshAddress {
  const path = scpPath ?? decode(url.pathname).replace(/^\/~/, '~');
  // The server resolves `..`, after the URL has been compared with the prefixes that a tenant may use.
  if (/^\/?$|^-|\p{Cc}|(^|\/)\.\.(\/|$)/u.test(path)) throw invalid('needs the plain path of a repository');
  const host = url.hostname.replace(/^\[|\]$/g, '').toLowerCase();
  const user = decode(url.username) || undefined;
  return { protocol: 'ssh', url: url.href, user, host, port: Number(url.port || 22), path };
}

/** Reads `https://`, `http://`, `ssh://` and scp's `user@host:path`. */
export function parseAddress(typed: string): HttpAddress | SshAddress {
  const text = typed.trim();
  const [, authority, scpPath] = SCP_STYLE.exec(text) ?? [];
  const url = URL.parse(scpPath === undefined ? text : `ssh://${authority}/${scpPath.replace(/^\//, '')}`);
  if (!url?.hostname || !['https:', 'http:', 'ssh:'].includes(url.protocol)) {
    throw invalid('must look like https://host/path, ssh://user@host/path or user@host:path');
  }
  const isSsh = url.protocol === 'ssh:';
  if (url.password || scpPath?.split('/')[0]?.includes('@')) {
    throw invalid('holds a password; put it in the Secret that secretRef names');
  }
  if (/[?#]/.test(text)) throw invalid('must have no ? or #; give the branch or tag in a field of its own');
  if (isSsh) return sshAddress(url, scpPath);
  // Azure DevOps and Bitbucket put an account's name in the URLs that they offer. The Secret's username is the one used.
  return { protocol: 'http', url: url.origin + url.pathname.replace(/\/$/, '') };
}
