import type { Colour } from '../../../cli/output/terminal.ts';
import { currentCondition } from '../../api/conditions.ts';
import type { Bundle, Delivery, TargetCluster } from '../../api/types.ts';
import type { Condition } from '../../kube/objects.ts';
import { clusterDigestOf } from '../../placement/select.ts';
import { isObserved } from '../../status/delivery.ts';
import { unreachableCause } from '../../status/observed.ts';

/** Worst first. */
export const STATES = {
  Failed: 'red',
  Halted: 'red',
  Degraded: 'red',
  Stalled: 'red',
  Unreachable: 'red',
  Deleting: 'yellow',
  NoClusters: 'yellow',
  Approval: 'yellow',
  Pending: 'yellow',
  Differs: 'yellow',
  Suspended: 'yellow',
  Unhealthy: 'yellow',
  Unseen: 'yellow',
  Updating: 'cyan',
  Soaking: 'cyan',
  Behind: 'cyan',
  Ready: 'green',
} as const satisfies Record<string, Colour>;

export type State = keyof typeof STATES;

export interface DisplayState {
  readonly state: State;
  readonly message: string;
}

export interface ClusterStanding extends DisplayState {
  readonly cluster: string;
  /** The revision that it has been given. */
  readonly revision: number;
}

const ORDER = Object.keys(STATES);
const BY_REASON: Readonly<Record<string, State>> = {
  ClusterUnreachable: 'Unreachable',
  Suspended: 'Suspended',
  NoClusters: 'NoClusters',
  Pending: 'Pending',
};

export function worstFirst(a: Pick<DisplayState, 'state'>, b: Pick<DisplayState, 'state'>): number {
  return ORDER.indexOf(a.state) - ORDER.indexOf(b.state);
}

function standing(state: State, { message }: Pick<Condition, 'message'>): DisplayState {
  return { state, message };
}

/** Undefined unless the conditions are about the object's present generation. */
function byConditions(object: Bundle | Delivery): DisplayState | undefined {
  const [applied, ready, stalled] = (['Applied', 'Ready', 'Stalled'] as const).map((type) =>
    currentCondition(object, type),
  );
  if (!applied || !ready || !isObserved(object)) return undefined;
  if (applied.status === 'False') return standing('Failed', applied);
  if (stalled?.status === 'True') return standing(stalled.reason === 'Degraded' ? 'Degraded' : 'Stalled', stalled);
  if (applied.status === 'True') return standing(ready.status === 'True' ? 'Ready' : 'Unhealthy', ready);
  if (applied.reason === 'Pending' && object.status?.differences) return standing('Differs', applied);
  return standing(BY_REASON[applied.reason] ?? 'Updating', applied);
}

export function bundleStanding(bundle: Bundle): DisplayState {
  const judged = byConditions(bundle);
  if (bundle.metadata.deletionTimestamp)
    return standing('Deleting', judged ?? { message: 'kubeferry has not seen its deletion yet' });
  if (!judged) return standing('Unseen', { message: 'kubeferry has not seen its latest change yet' });
  const { waitsFor, message = '' } = bundle.status?.rollout ?? {};
  if (waitsFor === 'Halted') return { state: 'Halted', message: `the rollout is ${message}` };
  if (STATES[judged.state] === 'red' || bundle.spec.suspend) return judged;
  if (waitsFor === 'Approval' || waitsFor === 'Soak')
    return { state: waitsFor === 'Soak' ? 'Soaking' : waitsFor, message };
  return judged;
}

function standingOn(bundle: Bundle, delivery: Delivery, cluster: TargetCluster | undefined): DisplayState {
  const { spec } = delivery;
  const judged = byConditions(delivery);
  const cause = cluster && unreachableCause(cluster);
  if (spec.remove) return standing('Deleting', judged ?? { message: 'its removal has been ordered' });
  if (cause !== undefined && !spec.suspend) return { state: 'Unreachable', message: cause };
  if (
    !isObserved(bundle) ||
    spec.bundleUid !== bundle.metadata.uid ||
    (cluster && spec.clusterDigest !== clusterDigestOf(cluster))
  ) {
    return { state: 'Unseen', message: 'kubeferry has not seen the latest change yet' };
  }
  if (!judged) return { state: 'Updating', message: `revision ${spec.revision} is on its way` };
  const isBehind = judged.state === 'Ready' && spec.revision !== bundle.status?.revision;
  return isBehind ? { state: 'Behind', message: 'ready, and waits for its turn' } : judged;
}

/** A Bundle's clusters, worst first. Rule 5: a status about anything but the present is never shown as a result. */
export function clusterStandings(
  bundle: Bundle,
  deliveries: readonly Delivery[],
  fleet: ReadonlyMap<string, TargetCluster>,
): ClusterStanding[] {
  return deliveries
    .map((delivery) => {
      const { cluster, revision } = delivery.spec;
      return { cluster, revision, ...standingOn(bundle, delivery, fleet.get(cluster)) };
    })
    .sort((a, b) => worstFirst(a, b) || (a.cluster < b.cluster ? -1 : 1));
}
