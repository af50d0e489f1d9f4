// Stores the new values of secret inputs for each revision that is in use.
import { keyOfBundle } from '../../lib/api/resources.ts';
import type { Bundle, Delivery, RotationStatus } from '../../lib/api/types.ts';
import { isCandidate } from '../../lib/placement/select.ts';
import { type History, markOrigins, type Revision, readHistory } from '../../lib/revisions/history.ts';
import { hasOrigins } from '../../lib/revisions/input-origins.ts';
import { hasCompleted, rolledBackTo } from '../../lib/revisions/rollbacks.ts';
import { type Snapshot, secretInputsOf, withInputs } from '../../lib/revisions/snapshot.ts';
import {
  type LoadedRevision,
  planRotation,
  type RefusedInput,
  type RotationFacts,
  type RotationPlan,
} from '../../lib/rotation/plan.ts';
import { loadWithSecretInputs, mayHaveSecretInputs, unreadSecrets } from '../../lib/rotation/read.ts';
import { type SourceReads, sortReads } from '../../lib/sources/reads.ts';
import type { SourceResult } from '../../lib/sources/source-reader.ts';
import { isRotationUnsettled } from '../../lib/status/rotation.ts';
import type { PlaceContext } from './context.ts';
import type { ClustersAndDeliveries } from './hub-state.ts';

/** What one pass has read. */
export interface Reading {
  readonly bundle: Bundle;
  readonly sources: SourceResult;
  readonly hubState: Promise<ClustersAndDeliveries>;
  /** A revision whose renderings change too much with the present secret values for those to be a rotation. */
  readonly outgrown?: number;
}

export interface Rotated extends SourceReads {
  readonly history: History;
  readonly target?: Revision;
  /** For `status.rotation.revisions`. */
  readonly rotated?: RotationStatus['revisions'];
}

async function readFacts(
  { revisions: store }: PlaceContext,
  { bundle, sources, hubState }: Reading,
  revisions: readonly Revision[],
): Promise<RotationFacts> {
  const { fleet, deliveries } = await hubState;
  const { secrets } = sources;
  const snapshot = 'snapshot' in sources ? sources.snapshot : undefined;
  const known = await loadWithSecretInputs(store, {
    bundle,
    revisions,
    deliveries: [...deliveries.values()],
    secrets,
    snapshot,
  });
  const clusters = fleet.filter((cluster) => isCandidate(keyOfBundle(bundle).namespace, bundle.spec.targets, cluster));
  return { spec: bundle.spec, secrets, known, clusters };
}

/** Whether `snapshot` differs from the revision only in values of secret inputs that make no revision. */
export async function isRotationOf(
  context: PlaceContext,
  reading: Reading,
  revision: Revision,
  snapshot: Snapshot,
): Promise<boolean> {
  const facts = await readFacts(context, reading, [revision]);
  const [loaded] = facts.known;
  if (!loaded || !hasOrigins(reading.bundle.spec, loaded.origins)) return false;
  if (withInputs(loaded.snapshot, secretInputsOf(snapshot.settings)).digest !== snapshot.digest) return false;
  const isFollowed = snapshot.settings.secretInputs?.every((name) => loaded.origins[name]);
  if (!isFollowed) return loaded.snapshot.digest === snapshot.digest;
  const { refused } = planRotation(loaded, facts);
  return refused.length === 0 || refused.some(({ cause }) => cause === 'Render');
}

/** The revisions that a cluster has, or can be given before the sources are read again. */
function revisionsInUse(
  { spec, status }: Bundle,
  { revisions }: History,
  target: Revision | undefined,
  { deliveries }: ClustersAndDeliveries,
): Revision[] {
  const completed = revisions.findLast(
    (revision) => hasCompleted(revision, status?.rollout?.completedRevision) && !rolledBackTo(spec, revision.number),
  );
  const given = deliveries.values().flatMap(({ spec }) => [spec.revision, spec.report?.enforced]);
  const numbers = new Set([target?.number, completed?.number, ...given]);
  return revisions.filter(({ number }) => numbers.has(number));
}

/** The times of the revision's rotations, as the history and the Deliveries have them. */
function rotationTimes({ number, rotations = [] }: Revision, deliveries: readonly Delivery[]): string[] {
  const given = deliveries.flatMap(({ spec }) => (spec.revision === number && spec.rotation?.at) || []);
  return [...given, ...rotations.map(({ at }) => at)];
}

/**
 * Whether the revision's values have changed, or its last rotation is lost. A revision that no cluster has yet also
 * needs one while a rotation is unsettled, since only `spec.rotation` keeps a cluster counted against that budget.
 */
function needsRotation(
  { revision, snapshot: last }: LoadedRevision,
  { snapshot }: RotationPlan,
  deliveries: readonly Delivery[],
): boolean {
  if (snapshot.digest !== last.digest) return true;
  if (rotationTimes(revision, deliveries).some((at) => at > (revision.rotatedAt ?? ''))) return true;
  const isGiven = deliveries.some(({ spec }) => spec.revision === revision.number);
  return !revision.rotatedAt && !isGiven && deliveries.some(isRotationUnsettled);
}

/** Returns the revision with its new rotation, if it needs one. */
async function storeRotation(
  { hub, revisions: store, services }: PlaceContext,
  { bundle, hubState }: Reading,
  history: History,
  loaded: LoadedRevision,
  plan: RotationPlan,
): Promise<Revision> {
  const [key, { revision, origins }, { snapshot }] = [keyOfBundle(bundle), loaded, plan];
  if (!revision.origins) await markOrigins(hub, key, revision, origins);
  const deliveries = [...(await hubState).deliveries.values()];
  if (!needsRotation(loaded, plan, deliveries)) return revision;
  const times = rotationTimes(revision, deliveries);
  // Rotations are ordered by their times, so a clock that has gone back must not give an earlier one.
  const time = Math.max(services.now(), ...[revision.createdAt, ...times].map((at) => Date.parse(at) + 1));
  const rotation = await store.saveRotation(key, revision, snapshot, new Date(time).toISOString(), history.blobs);
  return { ...revision, rotatedAt: rotation.at, rotations: [...(revision.rotations ?? []), rotation] };
}

function describeRefusal({ revision, origins }: LoadedRevision, { input, cause, message }: RefusedInput): string {
  const how = cause === 'Render' ? 'does not render' : 'needs a new revision';
  return `revision ${revision.number} keeps the last value of the secret input ${input}, since the one in Secret ${origins[input]?.secret} ${how}: ${message}`;
}

function reportOn(
  { spec, secrets }: RotationFacts,
  loaded: LoadedRevision,
  { refused }: RotationPlan,
): Pick<NonNullable<Rotated['rotated']>[number], 'refused' | 'secret' | 'message'> {
  const first =
    refused.find(({ cause }) => cause === 'Render') ?? refused.find(({ isRolledBack }) => !isRolledBack) ?? refused[0];
  if (first)
    return {
      refused: first.isRolledBack ? 'RolledBack' : first.cause,
      secret: loaded.origins[first.input]?.secret,
      message: describeRefusal(loaded, first),
    };
  // Without a pin, a missing Secret is already an error of the sources.
  const missing = Object.values(loaded.origins).find(
    ({ secret }) =>
      spec.revision && !secrets.get(secret) && spec.inputs?.some(({ secretRef }) => secretRef?.name === secret),
  );
  return missing
    ? {
        refused: 'Render',
        message: `Secret ${missing.secret} does not exist, so revision ${loaded.revision.number} keeps its last values`,
      }
    : {};
}

/**
 * Gives each revision in use what its Secrets hold now. That does not depend on the sources, so a rotation goes on while
 * they are broken, rolled back or held. A Bundle with no secret input costs no request here.
 */
export async function rotate<T extends Rotated>(
  context: PlaceContext,
  reading: Reading,
  resolved: T,
  isListedAfresh = false,
): Promise<T> {
  const { bundle, hubState } = reading;
  const { history, target } = resolved;
  const inUse = revisionsInUse(bundle, history, target, await hubState);
  if (!inUse.some((revision) => mayHaveSecretInputs(revision, bundle))) return resolved;
  const latest = history.revisions.at(-1);
  const read = await readFacts(
    context,
    reading,
    history.revisions.filter((one) => one === latest || inUse.includes(one)),
  );
  const loaded = read.known.filter(({ revision }) => inUse.some(({ number }) => number === revision.number));
  const log = { reads: [...resolved.reads], needsRetry: resolved.needsRetry };
  const others = await context.sources.readSecrets(bundle, unreadSecrets(loaded, read.secrets), log);
  const facts = { ...read, secrets: new Map([...read.secrets, ...others]) };
  const plans = loaded.map((one) => [one, planRotation(one, facts)] as const);
  const withHistory = (current: History): T => ({
    ...resolved,
    history: current,
    target: current.revisions.find(({ number }) => number === target?.number),
  });

  // The cached history may not show a rotation that the last pass stored.
  const deliveries = [...(await hubState).deliveries.values()];
  const writes = plans.some(([one, plan]) => needsRotation(one, plan, deliveries) || !one.revision.origins);
  if (writes && !isListedAfresh)
    return rotate(context, reading, withHistory(await readHistory(context.hub, keyOfBundle(bundle))), true);
  const stored = new Map<number, Revision>();
  const rotated: Rotated['rotated'] = [];
  for (const [one, plan] of plans) {
    const revision = await storeRotation(context, reading, history, one, plan);
    stored.set(revision.number, revision);
    const report = reportOn(facts, one, plan);
    if (revision.rotatedAt || report.refused)
      rotated.push({ revision: revision.number, at: revision.rotatedAt, ...report });
  }
  const revisions = history.revisions.map((revision) => stored.get(revision.number) ?? revision);
  return { ...withHistory({ ...history, revisions }), reads: sortReads(log.reads), rotated };
}
