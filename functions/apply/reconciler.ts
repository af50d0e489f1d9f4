import { currentCondition } from '../../lib/api/conditions.ts';
import { bundleAt, keyOfDelivery } from '../../lib/api/resources.ts';
import type { Bundle, Delivery, TargetCluster } from '../../lib/api/types.ts';
import { once } from '../../lib/base/once.ts';
import { CorruptDataError } from '../../lib/blobs/blobs.ts';
import { converge } from '../../lib/engine/converge.ts';
import { maskError } from '../../lib/engine/masking.ts';
import { checkReadable, type OpenedTarget, openTarget, rememberInventory } from '../../lib/engine/pass/open-target.ts';
import { connectHub, connectTarget, type Hub, inventoryStore, type Target } from '../../lib/engine/pass/target.ts';
import { AwaitsTurnError } from '../../lib/engine/steps/await-turn.ts';
import { provenanceOf } from '../../lib/inventory/provenance.ts';
import { StateNotWritableError } from '../../lib/inventory/store.ts';
import { hasCode, isHubError, isKubeError, messageOf, UnreachableError } from '../../lib/kube/errors.ts';
import { SourceError } from '../../lib/manifests/manifest.ts';
import { tenantAccess } from '../../lib/placement/tenants.ts';
import { isOfReplacedCluster } from '../../lib/prepare/request.ts';
import type { Masked } from '../../lib/redact/redact.ts';
import { isUnrendered, newSnapshot, type Snapshot } from '../../lib/revisions/snapshot.ts';
import type { Services } from '../../lib/runtime/services.ts';
import { isObserved } from '../../lib/status/delivery.ts';
import { hubFault } from '../../lib/status/hub-fault.ts';
import { unreachableCause } from '../../lib/status/observed.ts';
import { checkRemoval, checkTargetAhead, withIdentityWarning } from './checks.ts';
import { CircuitBreaker } from './circuit-breaker.ts';
import { hubLookups } from './desired-state.ts';
import {
  AWAITS_RENDERING,
  awaitingTurn,
  brokenOff,
  converged,
  ORPHANED,
  type Outcome,
  SUSPENDED,
  stopped,
  unreachable,
} from './outcome.ts';
import { excusedKeys } from './proof.ts';
import { saveReport } from './report.ts';

const ORPHAN_TRIES = 3;

export interface ReconcileRequest {
  readonly delivery: Delivery;
  readonly cluster: TargetCluster;
  /** No write starts after this time. */
  readonly stopAt: number;
  /** The watcher has seen the cluster answer again, so an open circuit does not count. */
  readonly isProbe: boolean;
}

/** Connects to a Delivery's cluster, runs the engine there, stores the inventory and says how the pass ended. */
export class DeliveryReconciler {
  readonly #services: Services;
  readonly #hub: Hub;
  readonly #breaker = new CircuitBreaker();

  constructor(services: Services) {
    this.#services = services;
    this.#hub = connectHub(services.clusters);
  }

  /** Undefined if a late write changed the stored inventory during the pass, which must then start again. */
  async reconcile(request: ReconcileRequest): Promise<Outcome | undefined> {
    const { remove, suspend, rendering } = request.delivery.spec;
    if (suspend) return remove === 'Orphan' ? ORPHANED : SUSPENDED;
    if (!remove && isOfReplacedCluster(rendering, request.cluster)) return AWAITS_RENDERING;
    // A cluster's second name that never got anything has nothing to remove.
    const isSecondName = currentCondition(request.cluster, 'Reachable')?.reason === 'DuplicateCluster';
    if (remove && isSecondName && !request.delivery.status?.hasInventory) return ORPHANED;
    try {
      return await (remove === 'Orphan' ? this.#orphan(request) : this.#connectAndConverge(request));
    } catch (error) {
      if (!isHubError(error)) throw error;
      return { conditions: hubFault(error instanceof StateNotWritableError ? error.cause : error), requeue: 'later' };
    }
  }

  /**
   * Orphaning deletes only the inventory, so it does not wait for a cluster that is away. It does try again after an
   * error, since an inventory that stays stops a new Bundle of the same name with `TargetAhead`.
   */
  async #orphan(request: ReconcileRequest, attempt = 1): Promise<Outcome | undefined> {
    const outcome = await this.#connectAndConverge(request);
    if (outcome?.requeue === 'later' && attempt < ORPHAN_TRIES) return this.#orphan(request, attempt + 1);
    return outcome && ORPHANED;
  }

  async #connectAndConverge(request: ReconcileRequest): Promise<Outcome | undefined> {
    const { delivery, cluster } = request;
    const key = keyOfDelivery(delivery);
    // No retry is needed: the watcher probes the cluster, and asks for a pass when it answers.
    const knownCause = unreachableCause(cluster);
    if (knownCause !== undefined && tenantAccess(key.namespace, cluster)) return unreachable(knownCause);
    const { remove, revision: number, digest, rotation, rendering } = delivery.spec;
    const loading = remove
      ? undefined
      : this.#hub.revisions.load(key, { number, digest, rotatedAt: rotation?.at, renderings: rendering?.ids });
    loading?.catch(() => undefined);
    const target = await connectTarget(this.#services.clusters, key, cluster);
    if (!target)
      return stopped({ reason: 'Forbidden', message: `the cluster does not list the tenant ${key.namespace}` });
    if (target instanceof UnreachableError) return unreachable(target.message, 'later');
    const timeout = request.isProbe ? undefined : this.#breaker.whyOpen(target.adminClient, this.#services.now());
    if (timeout !== undefined) return unreachable(timeout, 'later');
    try {
      const hadInventory = delivery.status?.hasInventory ?? false;
      const [opened, snapshot] = await Promise.all([
        openTarget(this.#services.clusters, target, { hadInventory }),
        loading,
      ]);
      if (snapshot && isUnrendered(snapshot)) throw new CorruptDataError('the Delivery names no rendering of it');
      if (opened.verdict.status === 'False') return unreachable(opened.verdict.message, 'later');
      return withIdentityWarning(await this.#converge(request, opened, snapshot), opened.verdict);
    } catch (error) {
      return this.#onError(delivery, target, error, await loading?.catch(() => undefined));
    }
  }

  async #converge(
    { delivery, stopAt }: ReconcileRequest,
    { target, stored }: OpenedTarget,
    snapshot: Snapshot | undefined,
  ): Promise<Outcome> {
    const { spec, status } = delivery;
    const store = inventoryStore(target);
    const readBundle = once(() => this.#hub.client.get<Bundle>(bundleAt(target.key)));
    const removal = spec.remove && checkRemoval(spec, await readBundle(), target.cluster);
    if (spec.remove && !removal)
      return stopped({ reason: 'Forbidden', message: 'its Bundle does not ask for this removal' });
    if (removal === 'Orphan') {
      if (stored && !stored.isNewerFormat && !spec.report) await store.delete(target.key, stored);
      return ORPHANED;
    }
    const unreadable = checkReadable(target, stored);
    if (unreadable) return stopped(unreadable, 'later');
    const provenance = provenanceOf(spec, snapshot);
    const ahead = checkTargetAhead(stored, spec, provenance);
    if (ahead) return stopped(ahead);

    const desired = {
      snapshot: snapshot ?? newSnapshot({}, []),
      provenance,
      stored,
      hadInventory: status?.hasInventory ?? false,
      isNew: !isObserved(delivery),
      sync: spec.sync,
      pruneDeselected: spec.pruneDeselected,
      awaitsTurn: spec.awaitsTurn && !spec.remove,
      excused: excusedKeys(spec.excused, snapshot),
      ...hubLookups(this.#hub, delivery, target.cluster, readBundle),
    };
    const options = { dryRun: spec.report !== undefined, now: this.#services.now, stopAt };
    const changeSet = await converge(this.#hub, target, desired, options);
    const outcome = converged(changeSet, delivery);
    const inventory = { ...changeSet.inventory, outcome: outcome.details?.outcome };
    if (spec.report) await saveReport(this.#hub.client, changeSet, inventory);
    else if (!outcome.details?.removed) rememberInventory(target, await store.save(inventory, changeSet.stored));
    else if (changeSet.stored) await store.delete(target.key, changeSet.stored);
    return { ...outcome, target };
  }

  #onError({ spec }: Delivery, { adminClient, key }: Target, error: unknown, snapshot?: Snapshot): Outcome | undefined {
    const mask = (text: string): Masked => maskError(text, snapshot);
    if (error instanceof CorruptDataError)
      return brokenOff('SourceError', mask(`revision ${spec.revision} cannot be read: ${error.message}`));
    if (error instanceof AwaitsTurnError) return awaitingTurn(error.message);
    if (error instanceof SourceError) return brokenOff('SourceError', mask(error.message));
    if (hasCode(error, 409)) return undefined;
    if (isHubError(error)) throw error;
    if (error instanceof StateNotWritableError)
      return brokenOff('StateNotWritable', mask(`its inventory cannot be stored: ${error.message}`));
    if (!isKubeError(error)) {
      this.#services.telemetry({
        type: 'error',
        ...key,
        message: mask(`apply: ${error instanceof Error ? error.stack : error}`),
      });
      return brokenOff('InternalError', mask(`the pass broke off: ${messageOf(error)}`));
    }
    if (error instanceof UnreachableError && error.reason === 'Timeout')
      this.#breaker.open(adminClient, error.message, this.#services.now());
    return brokenOff('ClusterUnreachable', mask(error.message));
  }
}
