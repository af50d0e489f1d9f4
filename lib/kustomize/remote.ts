import { digest } from '../base/json.ts';
import type { Tree } from '../trees/tree.ts';

/** What a kustomization names by URL. `reference` is the text as it was written. */
export type RemoteBase =
  | { readonly type: 'file'; readonly reference: string; readonly url: string }
  | {
      readonly type: 'git';
      readonly reference: string;
      /** With a scheme: `git@host:repo` becomes `ssh://git@host/repo`. */
      readonly url: string;
      /** A branch, a tag or a commit. Absent for the default branch. */
      readonly ref?: string;
      /** The folder in the repository. */
      readonly path: string;
    };

const GRAFTS = '.kubeferry-remote';
const GRAFT_ROOT = /^\.kubeferry-remote\/[^/]+/;
const GIT_HOST = /^(?:git::)?(?:([a-z][a-z\d+.-]*:\/\/[^/]*)\/|(github\.com)[/:]|([a-z][\w.-]*@[^/:]+)[/:])/i;
/** Where the repository ends and the folder begins, in kustomize's order of precedence. */
const REPOSITORY = [
  /^(.*?_git\/[^/]+)\/*(.*)$/,
  /^(.*?)\/\/(.*)$/,
  /^(.*?\.git)(?:\/(.*))?$/,
  /^([^/]+\/[^/]+)\/?(.*)$/,
];

/** kustomize downloads these, even if a local file has the same name. */
export function isHttp(reference: string): boolean {
  return /^https?:/i.test(reference);
}

/** Undefined for a local path. kustomize tries a URL as a file first; here its form decides, so nothing is fetched twice. */
export function parseRemote(reference: string, mayBeFolder: boolean): RemoteBase | undefined {
  const [address = '', query = ''] = reference.split('?');
  const [start, origin, github, login] = GIT_HOST.exec(address) ?? [];
  const rest = address.slice(start?.length);
  const parameters = new URLSearchParams(query);
  const ref = parameters.get('ref') || parameters.get('version') || undefined;
  const [, repository, path = ''] = REPOSITORY.map((pattern) => pattern.exec(rest)).find(Boolean) ?? [];
  const namesFile = /\.(ya?ml|json)$/i.test(rest) && !/\/\/|\.git\//.test(rest);
  const isRepository = mayBeFolder && start !== undefined && repository !== undefined;
  if (isHttp(reference) && (!isRepository || namesFile)) return { type: 'file', reference, url: reference };
  if (!isRepository) return undefined;
  const host = origin ?? (github ? `https://${github}` : `ssh://${login}`);
  return { type: 'git', reference, url: `${host}/${repository}`, ref, path };
}

/** Where `graft` puts a remote base. Bases from the same repository and ref share a folder. */
export function graftPath(base: RemoteBase): string {
  const folder = `${GRAFTS}/${digest(JSON.stringify([base.type, base.url, base.type === 'git' && base.ref]))}`;
  return base.type === 'git' ? folder : `${folder}/file`;
}

/** The folder that references from `path` may not leave: that of its remote base, or else the whole tree. */
export function rootOf(path: string): string {
  return GRAFT_ROOT.exec(path)?.[0] ?? '';
}

export function isGrafted(path: string): boolean {
  return path.startsWith(`${GRAFTS}/`);
}

export interface FetchedBase {
  readonly base: RemoteBase;
  /** The whole repository, or the file's bytes. */
  readonly content: Tree | Buffer;
}

/** The tree with fetched bases added where a build finds them. They may name further bases: ask `remoteBases` again. */
export function graft(tree: Tree, fetched: readonly FetchedBase[]): Tree {
  const grafted = new Map(tree);
  for (const { base, content } of fetched) {
    if (Buffer.isBuffer(content)) grafted.set(graftPath(base), content);
    else for (const [path, bytes] of content) grafted.set(`${graftPath(base)}/${path}`, bytes);
  }
  return grafted;
}
