import type { BundleSpec } from '../../lib/api/types.ts';
import { listSome } from '../../lib/base/words.ts';
import { type BundlePatch, commandFor, editBundle, keyFor } from '../../lib/operations/bundles.ts';
import { openHub } from '../input/hub.ts';
import { say, warn } from '../output/terminal.ts';
import type { SuspendOptions } from './suspend.ts';

function stillSuspended({ suspendedClusters = [] }: BundleSpec, resumed: readonly string[] = []): string[] {
  return suspendedClusters.filter((cluster) => !resumed.includes(cluster));
}

function resumption(spec: BundleSpec, clusters: readonly string[] | undefined): BundlePatch | undefined {
  if (!clusters) return spec.suspend ? { spec: { suspend: null } } : undefined;
  const rest = stillSuspended(spec, clusters);
  return rest.length === stillSuspended(spec).length
    ? undefined
    : { spec: { suspendedClusters: rest.length > 0 ? rest : null } };
}

export async function run(options: SuspendOptions): Promise<void> {
  const { name, cluster: clusters } = options;
  const key = keyFor(options);
  const { before, written } = await editBundle(openHub(options), key, ({ spec }) => resumption(spec, clusters));
  say(`${name}: ${written ? 'resumed' : 'had no suspension to lift'}${clusters ? ` on ${listSome(clusters)}` : ''}`);
  const rest = stillSuspended(before.spec, clusters);
  if (clusters && before.spec.suspend) warn(`the whole Bundle stays suspended until ${commandFor('resume', key)}`);
  if (rest.length > 0)
    warn(`it stays suspended on ${listSome(rest)} until ${commandFor('resume', key, `--cluster ${rest[0]}`)}`);
}
