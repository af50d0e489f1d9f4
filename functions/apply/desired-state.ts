import { CONTROL_ANNOTATIONS, pruneFirstValue } from '../../lib/api/names.ts';
import { keyOfDelivery } from '../../lib/api/resources.ts';
import type { Bundle, Delivery, TargetCluster } from '../../lib/api/types.ts';
import { CorruptDataError } from '../../lib/blobs/blobs.ts';
import { consentOf } from '../../lib/drops/approvals.ts';
import type { DesiredState, LastApplied } from '../../lib/engine/pass/pass.ts';
import type { Hub } from '../../lib/engine/pass/target.ts';
import { readHistory } from '../../lib/revisions/history.ts';
import { rolledBackTo } from '../../lib/revisions/rollbacks.ts';
import type { Snapshot } from '../../lib/revisions/snapshot.ts';

type HubLookups = Pick<
  DesiredState,
  | 'currentPolicy'
  | 'pruneConsent'
  | 'lastCompleted'
  | 'lastApplied'
  | 'prunesFirst'
  | 'isRolledBack'
  | 'rerunRequest'
  | 'statusRevision'
>;

/** What the engine may ask of the hub during a pass. Most passes ask nothing, so nothing is read beforehand. */
export function hubLookups(
  hub: Hub,
  delivery: Delivery,
  cluster: TargetCluster,
  readBundle: () => Promise<Bundle | undefined>,
): HubLookups {
  const { spec, status } = delivery;
  const key = keyOfDelivery(delivery);
  const load = async (number: number | undefined): Promise<Snapshot | undefined> => {
    if (number === undefined) return undefined;
    const { digest, rotation, rendering } = spec;
    try {
      if (number === spec.revision)
        return await hub.revisions.load(key, { number, digest, rotatedAt: rotation?.at, renderings: rendering?.ids });
      const revision = (await readHistory(hub.client, key)).revisions.find((known) => known.number === number);
      return revision && (await hub.revisions.loadFor(key, revision));
    } catch (error) {
      if (error instanceof CorruptDataError) return undefined;
      throw error;
    }
  };
  // `status.objects` is set only by a pass that ran the engine.
  const lastPass = status?.objects === undefined ? undefined : status.revision;
  return {
    statusRevision: lastPass ?? status?.appliedRevision,
    rerunRequest: async () => (await readBundle())?.metadata.annotations?.[CONTROL_ANNOTATIONS.rerunHooks],
    currentPolicy: async () => (await readBundle())?.spec.policy,
    pruneConsent: async () => consentOf(await readBundle(), delivery, cluster),
    isRolledBack: async (number) => rolledBackTo((await readBundle())?.spec ?? {}, number) !== undefined,
    async prunesFirst() {
      const metadata = (await readBundle())?.metadata;
      return (
        metadata?.annotations?.[CONTROL_ANNOTATIONS.pruneFirst] === pruneFirstValue(spec.revision, metadata?.generation)
      );
    },
    async lastCompleted() {
      const bundle = await readBundle();
      // The first passes of a rollback may run before the Bundle's status names its revision as the completed one.
      const earlier = spec.revision < spec.latest ? (await readHistory(hub.client, key)).revisions : [];
      if (earlier.some(({ number, completedAt }) => number === spec.revision && completedAt))
        return load(spec.revision);
      // A first delivery with no stages completes as soon as it is applied, which no later pass would be told of.
      const first = bundle?.spec.rollout?.stages?.length ? undefined : spec.revision;
      return load(bundle?.status?.rollout?.completedRevision ?? first);
    },
    async lastApplied(): Promise<LastApplied> {
      const notApplied = [...(status?.failures ?? []), ...(status?.pending ?? [])];
      const [partly, wholly] = await Promise.all([
        load(lastPass),
        load(status?.appliedRevision ?? status?.readyRevision),
      ]);
      const revisions = [
        partly && { snapshot: partly, except: notApplied },
        wholly && { snapshot: wholly, except: [] },
      ].flatMap((one) => one ?? []);
      return { revisions, degraded: status?.unhealthy?.filter(({ reason }) => reason === 'Degraded') ?? [] };
    },
  };
}
