import { FetchError } from '../http/errors.ts';
import { graft, graftPath, type RemoteBase } from '../kustomize/remote.ts';
import { completeDependencies } from '../oci/dependencies.ts';
import { decryptTree } from '../sops/decrypt.ts';
import type { Tree } from '../trees/tree.ts';
import type { UnreadablePath } from '../trees/unreadable.ts';
import type { Access, ServerAccess } from './access.ts';
import { type Origin, pathOf } from './origin.ts';
import type { PulledFiles } from './pulled.ts';
import type { Download } from './reach.ts';
import { type Reach, reachOf } from './reach.ts';
import type { RemoteVersion } from './record.ts';
import type { RemoteBases } from './remote-bases.ts';
import { type Scope, scopeOf } from './scope.ts';

const MOST_REMOTE_BASES = 50;
const MOST_REMOTE_BYTES = 256 * 2 ** 20;

export interface AssemblyContext {
  readonly access: Access;
  readonly server: ServerAccess;
  readonly remoteBases: RemoteBases;
}

export interface Assembled extends PulledFiles {
  readonly remotes: readonly RemoteVersion[];
  /** Some file could not be decrypted for a cause that may pass. */
  readonly isPartial: boolean;
}

interface Grafted extends Pick<Assembled, 'remotes' | 'tree'> {
  readonly reach: Reach;
  readonly unreadable: Map<string, UnreadablePath>;
}

export function sizeOf(tree: Tree): number {
  return tree.entries().reduce((size, [path, bytes]) => size + path.length + bytes.length, 1);
}

function requireWithinLimits(count: number, bytes: number): void {
  if (count <= MOST_REMOTE_BASES && bytes <= MOST_REMOTE_BYTES) return;
  const limits = `${MOST_REMOTE_BASES} remote bases or ${MOST_REMOTE_BYTES / 2 ** 20} MiB of them`;
  throw new FetchError('TooLarge', `the kustomizations name more than the limit of ${limits}`);
}

/** Adds the remote bases that the scope names, and those that they name. */
async function graftRemoteBases(download: Download, scope: Scope, source: RemoteBases): Promise<Grafted> {
  const unreadable = new Map(download.unreadable);
  const remotes: RemoteVersion[] = [];
  let [{ tree }, count, bytes] = [download, 0, 0];
  const add = async (base: RemoteBase): Promise<void> => {
    requireWithinLimits(++count, bytes);
    const fetched = await source.fetch(base);
    tree = graft(tree, [{ base, content: 'bytes' in fetched ? fetched.bytes : fetched.tree }]);
    bytes += 'bytes' in fetched ? fetched.bytes.length : sizeOf(fetched.tree);
    if ('bytes' in fetched) return;
    remotes.push(fetched.version);
    for (const [path, gap] of fetched.unreadable ?? []) unreadable.set(`${graftPath(base)}/${path}`, gap);
  };
  let reach = reachOf(tree, scope);
  for (; reach.remoteBases.length > 0; reach = reachOf(tree, scope)) {
    for (const base of reach.remoteBases) await add(base);
  }
  return { tree, reach, unreadable, remotes };
}

/** The reached files, with `charts/` of each chart filled in. */
async function withDependencies({ tree, reach }: Grafted, scope: Scope, server: ServerAccess): Promise<Tree> {
  let completed = tree;
  for (const chart of reach.charts) completed = (await completeDependencies(completed, chart, server, server.url)).tree;
  return reach.charts.length > 0 ? reachOf(completed, scope).files : reach.files;
}

function decrypt(tree: Tree, { decrypt: settings }: Origin, access: Access): ReturnType<typeof decryptTree> {
  if (!settings) return Promise.resolve({ tree, unreadable: new Map(), secrets: new Map() });
  const { kmsKeys } = access.allowance;
  const kms = settings.kms ? { allows: (arn: string) => kmsKeys === 'any' || kmsKeys.includes(arn) } : undefined;
  return decryptTree(tree, { secret: access.secret(settings.secretRef), kms });
}

/** Cuts a download down to what the origin's path can reach, completes it and decrypts it. Throws FetchError or SourceError. */
export async function assemble(origin: Origin, download: Download, context: AssemblyContext): Promise<Assembled> {
  const scope = scopeOf(pathOf(origin));
  const grafted = await graftRemoteBases(download, scope, context.remoteBases);
  const { reach, unreadable, remotes } = grafted;
  const decrypted = await decrypt(await withDependencies(grafted, scope, context.server), origin, context.access);
  const mayMatter = ([path, { folder }]: [string, UnreadablePath]): boolean =>
    folder === true || scope.includes(path) || reach.missed.has(path);
  const gaps = [...unreadable.entries().filter(mayMatter), ...decrypted.unreadable];
  return {
    tree: decrypted.tree,
    secrets: Object.fromEntries(decrypted.secrets),
    gaps: Object.fromEntries(gaps.map(([path, { message, folder }]) => [path, { message, folder }])),
    remotes,
    isPartial: gaps.some(([, { transient }]) => transient),
  };
}
