import type { ResolvedRef } from '../git/refs.ts';
import { withRepository } from '../git/repository.ts';
import { FetchError } from '../http/errors.ts';
import { SourceError } from '../manifests/manifest.ts';
import { fetchArtifact, resolveArtifact } from '../oci/artifact.ts';
import { fetchChart, resolveChart } from '../oci/chart.ts';
import type { Access, ServerAccess } from './access.ts';
import type { Origin } from './origin.ts';
import type { Version } from './pulled.ts';
import { type Download, downloadReach } from './reach.ts';
import type { Scope } from './scope.ts';

/** A smaller repository comes faster whole, in one request, than by the three or four that pick its files. */
const SMALL = { packBytes: 2 ** 20, unpackedBytes: 16 * 2 ** 20, objects: 2000 };

/** The commit, artifact or chart that an origin's ref stands for now. */
export interface Resolved {
  readonly version: Version;
  /** Fetches and verifies at least what the scopes can reach. `isLarge` is that of an earlier download. */
  download(scopes: readonly Scope[], isLarge?: boolean): Promise<Download>;
}

type Kind = 'git' | 'oci' | 'chart';
type Use<T> = (resolved: Resolved) => Promise<T>;
type Open<Spec> = <T>(spec: Spec, server: ServerAccess, access: Access, use: Use<T>) => Promise<T>;

function gitVersion({ commit, name }: ResolvedRef): Version {
  return { ref: name?.replace(/^refs\/(heads|tags)\//, ''), id: commit };
}

function unlessTooLarge(error: unknown): undefined {
  if (!(error instanceof FetchError) || error.failure !== 'TooLarge') throw error;
  return undefined;
}

const KINDS: { readonly [K in Kind]: Open<NonNullable<Origin[K]>> } = {
  git: (spec, server, _, use) =>
    withRepository({ ...server, limits: SMALL }, async (small) => {
      const at = await small.resolve(spec);
      const download: Resolved['download'] = async (scopes, isLarge) => {
        const whole = isLarge ? undefined : await small.fetch(at).catch(unlessTooLarge);
        if (whole) return whole;
        const part = await withRepository(server, (large) => downloadReach((wants) => large.fetch(at, wants), scopes));
        return { ...part, isLarge: true };
      };
      return use({ version: gitVersion(at), download });
    }),
  async oci(spec, server, access, use) {
    const keys = access.secret(spec.verify?.secretRef);
    const artifact = await resolveArtifact(spec, server);
    const version = { ref: artifact.tag, id: artifact.digest };
    return use({ version, download: () => fetchArtifact(artifact, server, keys) });
  },
  async chart(spec, server, access, use) {
    const keys = access.secret(spec.verify?.secretRef);
    const chart = await resolveChart(spec, server);
    const version = { ref: chart.version, id: chart.digest ?? chart.version };
    return use({ version, download: async () => ({ tree: await fetchChart(chart, server, keys) }) });
  },
};

/** Asks the server what the origin's ref stands for, and keeps the connection while `use` runs. Throws FetchError. */
export function withResolved<T>(origin: Origin, server: ServerAccess, access: Access, use: Use<T>): Promise<T> {
  const open = <K extends Kind>(kind: K): Promise<T> | undefined => {
    const spec = origin[kind];
    return spec && KINDS[kind](spec, server, access, use);
  };
  const opened = open('git') ?? open('oci') ?? open('chart');
  if (!opened) throw new SourceError('the source is of a kind that this version of kubeferry cannot pull');
  return opened;
}
