import { CONTROL_ANNOTATIONS, type DeliveryKey } from '../../lib/api/names.ts';
import { bundleAt, keyOfDelivery } from '../../lib/api/resources.ts';
import type { Bundle, Delivery, DeliverySpec, TargetCluster } from '../../lib/api/types.ts';
import { once } from '../../lib/base/once.ts';
import { CorruptDataError } from '../../lib/blobs/blobs.ts';
import type { Connection } from '../../lib/clusters/clusters.ts';
import { converge, inventoriesOf } from '../../lib/engine/converge.ts';
import type { Hub, Target } from '../../lib/engine/pass/target.ts';
import { connectTarget } from '../../lib/engine/pass/target.ts';
import { StateNotWritable } from '../../lib/engine/pass/working-inventory.ts';
import type { Provenance } from '../../lib/inventory/inventory.ts';
import type { StoredInventory } from '../../lib/inventory/store.ts';
import { hasCode, isKubeError, messageOf, Unreachable } from '../../lib/kube/errors.ts';
import { CONNECT_DEADLINE_MS } from '../../lib/kube/transport.ts';
import { SourceError } from '../../lib/manifests/manifest.ts';
import { isTargeted } from '../../lib/placement/select.ts';
import { tenantAccess } from '../../lib/placement/tenants.ts';
import type { Snapshot } from '../../lib/revisions/snapshot.ts';
import { newSnapshot } from '../../lib/revisions/snapshot.ts';
import type { Services } from '../../lib/runtime/services.ts';
import { isObserved } from '../../lib/status/delivery.ts';
import { unreachableCause } from '../../lib/status/observed.ts';
import { converged, ORPHANED, type Outcome, SUSPENDED, sourceError, stopped, unreachable } from './outcome.ts';
import { saveReport } from './report.ts';

/** For this long after a cluster has timed out, its other Deliveries do not wait for it again. */
const CIRCUIT_OPEN_MS = 5000;

class HubError extends Error {}

export interface ReconcileRequest {
  readonly delivery: Delivery;
  readonly cluster: TargetCluster;
  readonly stopAt: number;
  /** The watcher has seen the cluster come back. */
  readonly isProbe: boolean;
}

/** Rule 7: the target has had a revision that this hub does not know of, as after a restore from an old backup. */
function isAhead(target: Provenance, hub: Provenance): boolean {
  if (target.digest === hub.digest || (hub.force ?? '') > (target.force ?? '')) return false;
  return target.history !== hub.history || target.latest > hub.latest || target.revision === hub.revision;
}

function provenanceOf({ history, revision, digest, latest, force }: DeliverySpec): Provenance {
  return { history, revision, digest, latest, force };
}

function refusalOf(stored: StoredInventory | undefined, spec: DeliverySpec): Outcome | undefined {
  const reason = 'TargetAhead';
  if (stored?.isNewerFormat)
    return stopped({ reason, message: 'a later version of kubeferry wrote the inventory: upgrade' });
  const last = stored?.inventory?.provenance;
  if (!last || spec.report || spec.remove || !isAhead(last, provenanceOf(spec))) return undefined;
  const remedy = `push, or run kubeferry sync ${spec.bundle} --force to overwrite it`;
  return stopped({
    reason,
    message: `the cluster has a revision ${last.revision} that is not in the hub's history: ${remedy}`,
  });
}

/** Rule 7: an order to remove is checked against the Bundle itself, since it may be late, forged or overtaken. */
function removalOrder(
  spec: DeliverySpec,
  bundle: Bundle | undefined,
  cluster: TargetCluster,
): DeliverySpec['remove'] | 'Void' {
  if (!bundle) return 'Void';
  const {
    metadata,
    spec: { targets },
  } = bundle;
  if (metadata.deletionTimestamp)
    return spec.report || metadata.annotations?.[CONTROL_ANNOTATIONS.orphan] === 'true' ? 'Orphan' : spec.remove;
  const isDeselected = !isTargeted(targets, cluster) || targets?.count !== undefined;
  return isDeselected && targets?.onDeselect === 'Prune' && !spec.report ? spec.remove : 'Void';
}

/** Takes one Delivery to its cluster, and says how that went. */
export class DeliveryReconciler {
  readonly #deps: Services;
  readonly #hub: Hub;
  readonly #timedOut = new WeakMap<Connection, { readonly until: number; readonly message: string }>();

  constructor(deps: Services, hub: Hub) {
    this.#deps = deps;
    this.#hub = hub;
  }

  /** Undefined when a late write changed the inventory underneath, and the pass must start again. */
  async reconcile(errand: ReconcileRequest): Promise<Outcome | undefined> {
    const { remove, suspend } = errand.delivery.spec;
    if (suspend) return remove === 'Orphan' ? ORPHANED : SUSPENDED;
    const outcome = await this.#attempt(errand);
    // Orphaning deletes nothing that matters, so it does not wait for the cluster.
    return outcome && remove === 'Orphan' ? ORPHANED : outcome;
  }

  async #attempt(errand: ReconcileRequest): Promise<Outcome | undefined> {
    const { delivery, cluster } = errand;
    const key = keyOfDelivery(delivery);
    // The watcher probes the cluster, and wakes this Delivery when it answers.
    const known = unreachableCause(cluster);
    if (known !== undefined && tenantAccess(key.namespace, cluster)) return unreachable(known);
    const loading = delivery.spec.remove ? undefined : this.#load(key, delivery.spec);
    loading?.catch(() => undefined);
    const target = await connectTarget(this.#deps.clusters, key, cluster);
    if (!target)
      return stopped({ reason: 'Forbidden', message: `the cluster does not list the tenant ${key.namespace}` });
    if (target instanceof Unreachable) return unreachable(target.message, 'later');
    const timeout = this.#timedOut.get(target.connection);
    if (timeout && timeout.until > this.#deps.now() && !errand.isProbe) return unreachable(timeout.message, 'later');
    try {
      return await this.#converge(errand, target, loading);
    } catch (error) {
      return this.#failed(delivery, target, error);
    }
  }

  /** A fault of the hub must not pass for the cluster's: it is thrown, and the queue brings the message again. */
  #load(key: DeliveryKey, { revision, digest }: DeliverySpec): Promise<Snapshot> {
    return this.#hub.revisions.load(key, { number: revision, digest }).catch((error: unknown) => {
      throw isKubeError(error) ? new HubError(`revision ${revision} could not be fetched: ${error.message}`) : error;
    });
  }

  #failed({ spec }: Delivery, { connection, key }: Target, error: unknown): Outcome | undefined {
    if (error instanceof CorruptDataError)
      return sourceError(`revision ${spec.revision} cannot be read: ${error.message}`);
    if (error instanceof SourceError) return sourceError(error.message);
    if (hasCode(error, 409)) return undefined;
    if (error instanceof HubError) throw error;
    if (error instanceof StateNotWritable)
      return {
        ...stopped({ reason: error.name, message: `its inventory cannot be stored: ${error.message}` }),
        again: 'later',
      };
    if (!isKubeError(error)) {
      this.#deps.telemetry({
        type: 'error',
        ...key,
        message: `apply: ${error instanceof Error ? error.stack : error}`,
      });
      return {
        ...stopped({ reason: 'InternalError', message: `the pass broke off: ${messageOf(error)}` }),
        again: 'later',
      };
    }
    if (error instanceof Unreachable && error.reason === 'Timeout') {
      this.#timedOut.set(connection, { until: this.#deps.now() + CIRCUIT_OPEN_MS, message: error.message });
    }
    return unreachable(error.message, 'later');
  }

  async #converge(
    { delivery, stopAt }: ReconcileRequest,
    target: Target,
    loading: Promise<Snapshot> | undefined,
  ): Promise<Outcome> {
    const { spec, status } = delivery;
    const inventories = inventoriesOf(target);
    const [stored, loaded] = await Promise.all([
      inventories.read(target.key, { deadlineMs: CONNECT_DEADLINE_MS }),
      loading,
    ]);
    const readBundle = once(() => this.#hub.client.get<Bundle>(bundleAt(target.key)));
    const order = spec.remove && removalOrder(spec, await readBundle(), target.cluster);
    if (order === 'Void') return stopped({ reason: 'Forbidden', message: 'its Bundle does not ask for this removal' });
    if (order === 'Orphan') {
      if (stored && !stored.isNewerFormat && !spec.report) await inventories.delete(target.key, stored);
      return ORPHANED;
    }
    const refusal = refusalOf(stored, spec);
    if (refusal) return refusal;

    const goal = {
      snapshot: loaded ?? newSnapshot({}, []),
      provenance: provenanceOf(spec),
      stored,
      hadInventory: status?.hasInventory ?? false,
      isNew: !isObserved(delivery),
      pruneDeselected: spec.pruneDeselected,
      currentPolicy: async () => (await readBundle())?.spec.policy,
    };
    const convergence = await converge(this.#hub, target, goal, {
      dryRun: spec.report !== undefined,
      now: this.#deps.now,
      stopAt,
    });
    const outcome = converged(convergence, delivery);
    const { ledger } = convergence.pass;
    ledger.heading = { ...ledger.heading, outcome: outcome.details?.outcome };
    if (spec.report) await saveReport(convergence);
    else await (outcome.details?.removed ? ledger.discard() : ledger.save());
    return outcome;
  }
}
