import pMap from 'p-map';
import { commandFor } from '../api/commands.ts';
import type { BundleKey } from '../api/names.ts';
import { keyOfBundle } from '../api/resources.ts';
import type { Bundle, Delivery, Rollback } from '../api/types.ts';
import type { KubeClient } from '../kube/client.ts';
import { Discovery } from '../kube/discovery.ts';
import { ignoreCodes } from '../kube/errors.ts';
import { type History, type Revision, readHistory } from '../revisions/history.ts';
import { readResults } from '../revisions/render-results.ts';
import { hasCompleted, isPinRecorded, recordRollback, rollbackTarget, rolledBackTo } from '../revisions/rollbacks.ts';
import type { Snapshot } from '../revisions/snapshot.ts';
import { withRenderings } from '../revisions/snapshot.ts';
import { RevisionStore } from '../revisions/store.ts';
import { planRotation } from '../rotation/plan.ts';
import { loadWithSecretInputs, mayHaveSecretInputs, unreadSecrets } from '../rotation/read.ts';
import { deliveredContent } from '../sources/revision-spec.ts';
import { SourceReader } from '../sources/source-reader.ts';
import type { BundleChange, ChangeRequest } from './bundles.ts';
import { editBundle, readBundle, readDeliveries, readFleet, waitUntilObserved } from './bundles.ts';
import { findRevision } from './revisions/find.ts';
import { mergeEffects, type RollbackEffects, rollbackEffects } from './rollback-effects.ts';
import { hasMadeNoRevision, requireStage } from './status/wait-condition.ts';
import { whoAmI } from './user.ts';

export interface RollbackRequest extends ChangeRequest {
  /** By default, the result of `previousRevision`. */
  readonly to?: number;
}

/** What a rollback would do. Making it writes nothing. */
export interface RollbackPlan {
  readonly bundle: Bundle;
  readonly to: Revision;
  /** Only a revision that once completed skips stages, soaks and approvals. */
  readonly skipsGates: boolean;
  /** The clusters that have another revision now. */
  readonly clusters: readonly string[];
  readonly effects: RollbackEffects;
  /** The new `spec.rollbacks`. Undefined if the pin is recorded already, or is left for place to record. */
  readonly rollbacks?: Rollback[];
  readonly warnings: readonly string[];
}

/**
 * The revision to roll back to by default. If the last change failed with SourceError or is held as a large drop, it
 * made no revision, so undoing it means pinning the completed revision that the clusters already have.
 */
export function previousRevision(bundle: Bundle, history: History): Revision {
  const { metadata, spec, status } = bundle;
  const number = spec.revision ?? status?.revision ?? 0;
  const completed = status?.rollout?.completedRevision;
  const present = history.revisions.find((revision) => revision.number === number);
  const madeNoRevision = !spec.revision && hasMadeNoRevision(bundle) && !status?.clusters?.failed;
  if (present && madeNoRevision && hasCompleted(present, completed)) return present;
  const previous = rollbackTarget(spec, history, number, completed);
  if (previous) return previous;
  const hasOthers = history.revisions.some((revision) => revision.number < number);
  const more = hasOthers ? ' that completed and was never rolled back; name another with --to' : ' to go back to';
  throw new Error(`${metadata.name} has no earlier revision${more}`);
}

function warningsFor(key: BundleKey, { spec }: Bundle, { number }: Revision, skipsGates: boolean): string[] {
  return [
    skipsGates
      ? []
      : `revision ${number} never finished its rollout, so it must still pass every stage, soak and approval`,
    rolledBackTo(spec, number) ? `revision ${number} was itself rolled back` : [],
    spec.suspend ? `${key.bundle} is suspended, so nothing changes until ${commandFor('resume', key)}` : [],
  ].flat();
}

/**
 * What the sources hold now is rolled back too, or it would end the pin at once. If they cannot be read here, place
 * makes the record when it sees the pin.
 */
async function recordFor(
  hub: KubeClient,
  store: RevisionStore,
  bundle: Bundle,
  history: History,
  to: Revision,
): Promise<Rollback[] | undefined> {
  const reader = new SourceReader({ client: hub, discovery: new Discovery(hub) });
  const reading = await reader.read(bundle).catch(ignoreCodes(403));
  if (!reading || 'error' in reading) return undefined;
  const facts = {
    key: keyOfBundle(bundle),
    spec: bundle.spec,
    history,
    to,
    sources: reading.snapshot,
    now: Date.now(),
  };
  return recordRollback(store, facts);
}

/**
 * The revision with the values that place will give its secret inputs. For a user who may not read a Secret, the values
 * that were last recorded stand in.
 */
async function withPresentValues(
  hub: KubeClient,
  store: RevisionStore,
  bundle: Bundle,
  { revisions }: History,
  deliveries: readonly Delivery[],
  to: Revision,
): Promise<Snapshot | undefined> {
  if (!mayHaveSecretInputs(to, bundle)) return undefined;
  const pinned = { ...bundle, spec: { ...bundle.spec, revision: to.number } };
  const isKnown = ({ number }: Revision, index: number): boolean =>
    number === to.number || index === revisions.length - 1 || deliveries.some(({ spec }) => spec.revision === number);
  const known = await loadWithSecretInputs(store, {
    bundle: pinned,
    revisions: revisions.filter(isKnown),
    deliveries,
    secrets: new Map(),
  });
  const loaded = known.find(({ revision }) => revision.number === to.number);
  if (!loaded) return undefined;
  const reader = new SourceReader({ client: hub, discovery: new Discovery(hub) });
  const [secrets = new Map(), fleet = []] = await Promise.all([
    reader
      .readSecrets(bundle, unreadSecrets([loaded], new Map()), { reads: [], needsRetry: false })
      .catch(ignoreCodes(403)),
    readFleet(hub),
  ]);
  const clusters = fleet.filter(({ metadata }) => deliveries.some(({ spec }) => spec.cluster === metadata.name));
  return planRotation(loaded, { spec: pinned.spec, secrets, known, clusters }).snapshot;
}

/** Compares cluster by cluster, since each has renderings of its own. One that `to` was never rendered for is left out. */
async function renderedEffects(
  hub: KubeClient,
  store: RevisionStore,
  key: BundleKey,
  to: Revision,
  snapshot: Snapshot,
  moving: readonly Delivery[],
): Promise<RollbackEffects> {
  const results = await readResults(hub, key, to.number, to.salt ? moving.map(({ spec }) => spec.cluster) : []);
  const steps = moving.map(({ spec }) => ({ spec, ids: to.salt ? results.get(spec.cluster)?.rendering?.ids : [] }));
  const distinct = new Map(
    steps.map((step) => [[step.spec.revision, step.spec.rendering?.ids, step.ids].join(), step]),
  );
  const compare = async ({ spec, ids }: (typeof steps)[number]): Promise<RollbackEffects[]> => {
    const { revision: number, digest, rotation, rendering } = spec;
    const [present, earlier] = await Promise.all([
      store.loadIfIntact(key, { number, digest, rotatedAt: rotation?.at, renderings: rendering?.ids }),
      ids && store.loadIfIntact(key, { ...to, renderings: ids }),
    ]);
    return present && earlier ? [rollbackEffects(withRenderings(snapshot, earlier.renderings ?? []), [present])] : [];
  };
  return mergeEffects((await pMap(distinct.values(), compare, { concurrency: 8 })).flat());
}

export async function planRollback(hub: KubeClient, key: BundleKey, request: RollbackRequest): Promise<RollbackPlan> {
  const name = key.bundle;
  const read = await readBundle(hub, key);
  if (read.metadata.deletionTimestamp) throw new Error(`${name} is being deleted`);
  requireStage(read.spec, request.awaitedStage);
  const bundle = request.to || read.spec.revision ? read : await waitUntilObserved(hub, read);
  if (!bundle) throw new Error(`kubeferry has not seen the latest change to ${name}, so name the revision with --to`);
  const { spec, status } = bundle;
  const [history, deliveries] = await Promise.all([readHistory(hub, key), readDeliveries(hub, key)]);
  const to = request.to ? findRevision(history.revisions, request.to) : previousRevision(bundle, history);
  const store = new RevisionStore(hub);
  const snapshot =
    (await withPresentValues(hub, store, bundle, history, deliveries, to)) ?? (await store.loadIfIntact(key, to));
  if (!snapshot) throw new Error(`revision ${to.number} is damaged; see ${commandFor('history', key)} for others`);

  const moving = deliveries.filter(({ spec }) => !spec.remove && spec.revision !== to.number);
  const held = history.revisions.filter(({ number }) => moving.some(({ spec }) => spec.revision === number));
  const present = await Promise.all(held.map((revision) => store.loadIfIntact(key, revision)));
  const skipsGates = hasCompleted(to, status?.rollout?.completedRevision);
  const isPinned = spec.revision === to.number && isPinRecorded(spec, history.revisions.at(-1)?.number);
  return {
    ...{ bundle, to, skipsGates },
    clusters: moving.map(({ spec }) => spec.cluster).sort(),
    effects: [to, ...held].some(({ salt }) => salt)
      ? await renderedEffects(hub, store, key, to, snapshot, moving)
      : rollbackEffects(
          snapshot,
          present.flatMap((one) => one ?? []),
        ),
    rollbacks: isPinned ? undefined : await recordFor(hub, store, bundle, history, to),
    warnings: warningsFor(key, bundle, to, skipsGates),
  };
}

/** Pins the Bundle to the plan's revision, until it has new content. Refuses if the Bundle has changed since the plan. */
export async function rollback(hub: KubeClient, key: BundleKey, plan: RollbackPlan): Promise<BundleChange> {
  const { bundle, to } = plan;
  const by = await whoAmI(hub);
  const rollbacks = plan.rollbacks?.map((one, index, all) => (index === all.length - 1 ? { ...one, by } : one));
  const revision = to.number;
  const edit = await editBundle(hub, key, ({ metadata, spec, status }) => {
    const hasNewRevision = rollbacks && (status?.latestRevision ?? 0) > (rollbacks.at(-1)?.from ?? 0);
    if (
      metadata.uid !== bundle.metadata.uid ||
      deliveredContent(spec) !== deliveredContent(bundle.spec) ||
      hasNewRevision
    )
      throw new Error(`${key.bundle} changed meanwhile; see ${commandFor('history', key)}`);
    return spec.revision === revision && !rollbacks ? undefined : { spec: { revision, rollbacks } };
  });
  return { ...edit, spec: { ...edit.before.spec, revision }, warnings: [] };
}
