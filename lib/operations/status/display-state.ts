import { currentCondition } from '../../api/conditions.ts';
import type { Bundle, Delivery, TargetCluster } from '../../api/types.ts';
import type { Condition } from '../../kube/objects.ts';
import { clusterDigestOf } from '../../placement/select.ts';
import { suspensionMessage } from '../../placement/suspensions.ts';
import { isObserved } from '../../status/delivery.ts';
import { unreachableCause } from '../../status/observed.ts';
import { removalProgress } from '../../status/removal.ts';
import { awaitsRotation } from '../../status/rotation.ts';

const FAILURE_STATES = ['Failed', 'Halted', 'Degraded', 'Stalled', 'Unreachable'] as const;

/** Every state that is shown for a Bundle or for one of its clusters, worst first. */
const STATES = [
  ...FAILURE_STATES,
  'Deleting',
  'NoClusters',
  'Approval',
  'Pending',
  'Differs',
  'Suspended',
  'Unhealthy',
  'Unseen',
  'Updating',
  'Soaking',
  'Behind',
  'Ready',
] as const;

export type StateName = (typeof STATES)[number];

/** One word and one sentence that sum up the conditions of a Bundle or a Delivery. */
export interface DisplayState {
  readonly state: StateName;
  readonly message: string;
}

export interface ClusterDisplayState extends DisplayState {
  readonly cluster: string;
  /** The revision that the cluster's Delivery names. */
  readonly revision: number;
}

const BY_REASON: Readonly<Record<string, StateName>> = {
  ClusterUnreachable: 'Unreachable',
  Suspended: 'Suspended',
  NoClusters: 'NoClusters',
  Pending: 'Pending',
  AwaitsTurn: 'Pending',
};

export function worstFirst(a: Pick<DisplayState, 'state'>, b: Pick<DisplayState, 'state'>): number {
  return STATES.indexOf(a.state) - STATES.indexOf(b.state);
}

function displayState(state: StateName, { message }: Pick<Condition, 'message'>): DisplayState {
  return { state, message };
}

/** Returns undefined unless the conditions are about the object's current generation. */
function stateFromConditions(object: Bundle | Delivery): DisplayState | undefined {
  const [applied, ready, stalled] = (['Applied', 'Ready', 'Stalled'] as const).map((type) =>
    currentCondition(object, type),
  );
  if (!applied || !ready || !isObserved(object)) return undefined;
  if (applied.status === 'False') return displayState('Failed', applied);
  if (stalled?.status === 'True') return displayState(stalled.reason === 'Degraded' ? 'Degraded' : 'Stalled', stalled);
  if (ready.reason === 'Pruning') return displayState('Updating', ready);
  if (applied.status === 'True') return displayState(ready.status === 'True' ? 'Ready' : 'Unhealthy', ready);
  if (applied.reason === 'Pending' && object.status?.differences) return displayState('Differs', applied);
  return displayState(BY_REASON[applied.reason] ?? 'Updating', applied);
}

export function bundleState(bundle: Bundle): DisplayState {
  const reported = stateFromConditions(bundle);
  if (bundle.metadata.deletionTimestamp)
    return displayState('Deleting', reported ?? { message: 'kubeferry has not seen its deletion yet' });
  if (!reported) return displayState('Unseen', { message: 'kubeferry has not seen its latest change yet' });
  const { waitsFor, message = '' } = bundle.status?.rollout ?? {};
  if (bundle.status?.rotation?.waitsFor === 'Halted')
    return { state: 'Halted', message: bundle.status.rotation.message ?? '' };
  if (waitsFor === 'Halted') return { state: 'Halted', message: `the rollout is ${message}` };
  if (FAILURE_STATES.some((state) => state === reported.state) || bundle.spec.suspend) return reported;
  if (waitsFor === 'Approval' || waitsFor === 'Soak')
    return { state: waitsFor === 'Soak' ? 'Soaking' : waitsFor, message };
  return waitsFor === 'Suspended' ? { state: waitsFor, message: `the rollout is ${message}` } : reported;
}

function deliveryState(bundle: Bundle, delivery: Delivery, cluster: TargetCluster | undefined): DisplayState {
  const { spec } = delivery;
  const reported = stateFromConditions(delivery);
  const cause = cluster && unreachableCause(cluster);
  if (spec.remove) return displayState('Deleting', reported ?? { message: 'its removal has been ordered' });
  if (spec.dependents) return { state: 'Deleting', message: removalProgress(delivery) };
  if (cause !== undefined && !spec.suspend) return { state: 'Unreachable', message: cause };
  if (
    !isObserved(bundle) ||
    spec.bundleUid !== bundle.metadata.uid ||
    (cluster && spec.clusterDigest !== clusterDigestOf(cluster))
  ) {
    return { state: 'Unseen', message: 'kubeferry has not seen the latest change yet' };
  }
  if (reported?.state === 'Suspended')
    return { state: 'Suspended', message: suspensionMessage(bundle, spec.cluster, cluster) };
  if (!reported) return { state: 'Updating', message: `revision ${spec.revision} is on its way` };
  if (reported.state === 'Ready' && awaitsRotation(delivery, bundle.status?.rotation))
    return { state: 'Updating', message: 'ready, and waits for its turn to take the new values of the secret inputs' };
  const isBehind = reported.state === 'Ready' && spec.revision !== bundle.status?.revision;
  return isBehind ? { state: 'Behind', message: 'ready, and waits for its turn' } : reported;
}

/** The state of each of a Bundle's clusters, worst first. Rule 5: a stale status is never shown as a result. */
export function clusterStates(
  bundle: Bundle,
  deliveries: readonly Delivery[],
  fleet: ReadonlyMap<string, TargetCluster>,
): ClusterDisplayState[] {
  return deliveries
    .map((delivery) => {
      const { cluster, revision } = delivery.spec;
      return { cluster, revision, ...deliveryState(bundle, delivery, fleet.get(cluster)) };
    })
    .sort((a, b) => worstFirst(a, b) || (a.cluster < b.cluster ? -1 : 1));
}
