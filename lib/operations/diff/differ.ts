import { keyOfBundle } from '../../api/resources.ts';
import type { Bundle, Delivery, Finding, TargetCluster } from '../../api/types.ts';
import { digestOf } from '../../base/json.ts';
import type { Clusters } from '../../clusters/clusters.ts';
import { type Convergence, converge, inventoriesOf } from '../../engine/converge.ts';
import { findingsOf, secrecyOf } from '../../engine/findings.ts';
import type { Change } from '../../engine/pass/pass.ts';
import type { Hub, Target } from '../../engine/pass/target.ts';
import { connectHub, connectTarget } from '../../engine/pass/target.ts';
import { bodyOf } from '../../engine/plan/body.ts';
import type { Inventory } from '../../inventory/inventory.ts';
import { isKubeError, Unreachable } from '../../kube/errors.ts';
import { type KubeObject, keyOf, type ObjectRef, shownRef } from '../../kube/objects.ts';
import { SourceError } from '../../manifests/manifest.ts';
import { maskSecret, redact } from '../../redact/redact.ts';
import type { Rendered } from '../../render/render.ts';
import type { Revision } from '../../revisions/history.ts';
import { newSnapshot, type Snapshot } from '../../revisions/snapshot.ts';
import type { Action } from '../../telemetry/events.ts';
import { type OldSecrets, oldSecretsOf } from './old-secrets.ts';
import { asApplied, hunksOf, withoutNoise } from './patch.ts';

const WITHHELD =
  'no diff is shown: the hub cannot read the revision that this cluster has, and so cannot mask its secrets';

export const VERBS = {
  created: 'create',
  updated: 'update',
  repaired: 'update',
  adopted: 'adopt',
  recreated: 'recreate',
  pruned: 'prune',
  withdrawn: 'withdraw',
  handedOver: 'hand over',
} as const satisfies Record<Action, string>;

export interface ObjectChange extends Omit<ObjectRef, 'apiVersion'> {
  readonly action: (typeof VERBS)[Action];
  readonly note?: string;
  /** The hunks of a unified diff. */
  readonly diff?: readonly string[];
}

/** What a push would do on one cluster. No text in it holds a secret value. */
export interface ClusterDiff {
  readonly cluster: string;
  /** It would stop being selected, and its objects would be pruned or orphaned. */
  readonly departs?: 'Prune' | 'Orphan';
  readonly error?: string;
  readonly changes: readonly ObjectChange[];
  readonly failures?: readonly Finding[];
  readonly pending?: readonly Finding[];
  /** Objects that the push would drop but not delete. */
  readonly leftovers?: readonly Finding[];
  readonly warnings?: readonly string[];
}

export interface Scenario {
  readonly present: Bundle | undefined;
  readonly bundle: Bundle;
  readonly snapshot: Snapshot;
  readonly revisions: readonly Revision[];
  readonly deliveries: readonly Delivery[];
}

/** Runs the apply pass as a dry run, which writes nothing on any cluster or on the hub. */
export class Differ {
  readonly #clusters: Clusters;
  readonly #hub: Hub;
  readonly #scenario: Scenario;
  /** Most clusters have the same diffs, which are worked out and held once. */
  readonly #hunks = new Map<string, string[]>();

  constructor(clusters: Clusters, scenario: Scenario) {
    this.#clusters = clusters;
    this.#hub = connectHub(clusters);
    this.#scenario = scenario;
  }

  async diffCluster(cluster: TargetCluster, departs?: ClusterDiff['departs']): Promise<ClusterDiff> {
    const { name } = cluster.metadata;
    const nothing = { cluster: name, departs, changes: [] };
    if (departs === 'Orphan') return nothing;
    try {
      const target = await connectTarget(
        this.#clusters,
        { ...keyOfBundle(this.#scenario.bundle), cluster: name },
        cluster,
      );
      if (!target) return { ...nothing, error: 'it does not list this tenant' };
      if (target instanceof Unreachable) throw target;
      return { ...nothing, ...(await this.#rehearse(target, departs ? newSnapshot({}, []) : this.#scenario.snapshot)) };
    } catch (error) {
      if (isKubeError(error) || error instanceof SourceError) return { ...nothing, error: error.message };
      throw error;
    }
  }

  async #rehearse(target: Target, snapshot: Snapshot): Promise<Partial<ClusterDiff>> {
    const { present, bundle, revisions, deliveries } = this.#scenario;
    const stored = await inventoriesOf(target).read(target.key);
    if (stored?.isNewerFormat) return { error: 'a later version of kubeferry wrote its inventory: upgrade' };
    const latest = revisions.at(-1);
    const revision = (latest?.number ?? 0) + 1;
    const history = latest?.history ?? present?.metadata.uid ?? 'new';
    const goal = {
      snapshot,
      provenance: { history, revision, latest: revision, digest: snapshot.digest },
      stored,
      hadInventory: deliveries.some(({ spec, status }) => spec.cluster === target.key.cluster && status?.hasInventory),
      isNew: true,
      pruneDeselected: bundle.spec.targets?.onDeselect === 'Prune',
      currentPolicy: async () => bundle.spec.policy,
    };
    const given = stored?.inventory?.provenance;
    const [convergence, old] = await Promise.all([
      converge(this.#hub, target, goal, { dryRun: true, now: Date.now, stopAt: Number.POSITIVE_INFINITY }),
      oldSecretsOf(this.#hub, target, revisions, given, present?.status?.lastAppliedRevision),
    ]);
    const mayHoldSecrets = given?.history === history || snapshot.settings.secretInputs !== undefined;
    const changes = this.#changesOf(convergence, old, !old.isComplete && mayHoldSecrets);
    return { changes, ...remarksOf(convergence, old, stored?.inventory) };
  }

  #changesOf(convergence: Convergence, old: OldSecrets, hidesLive: boolean): ObjectChange[] {
    const { pass, rendering } = convergence;
    const secrecy = secrecyOf(convergence);
    const manifests = new Map(rendering.manifests.map((manifest) => [manifest.key, manifest]));
    const describe = ([key, change]: [string, Change]): ObjectChange => {
      const manifest = manifests.get(key);
      const earlier = [...old.inputs, ...(old.derived.get(key) ?? [])];
      const secrets = [...secrecy.valuesFor(change.ref), ...earlier];
      const { kind, namespace, name } = shownRef(change.ref);
      const hide = (text: string): string => (old.derived.has(key) ? redact(text, earlier) : text);
      const named = { action: VERBS[change.action], kind, namespace: namespace && hide(namespace), name: hide(name) };
      if (hidesLive && change.before && change.after) return { ...named, note: WITHHELD };
      const sides = manifest && sidesOf(convergence, change, manifest);
      return {
        ...named,
        note: change.note && redact(change.note, secrets),
        diff: sides && this.#diff(...sides, secrets),
      };
    };
    return [...pass.changes].sort(([a], [b]) => (a < b ? -1 : 1)).map(describe);
  }

  #diff(live: KubeObject | undefined, wanted: KubeObject, secrets: readonly string[]): string[] {
    const [before, after] = maskSecret(live && withoutNoise(live), withoutNoise(wanted), secrets);
    const id = digestOf([before, after]);
    const hunks = this.#hunks.get(id) ?? hunksOf(before, after);
    this.#hunks.set(id, hunks);
    return hunks;
  }
}

/** Both sides come from the server, with its defaults, or else neither has them. */
function sidesOf(
  { pass }: Convergence,
  { before, after }: Change,
  manifest: Rendered,
): [KubeObject | undefined, KubeObject] | undefined {
  if (!after) return undefined;
  if (!before) return [undefined, bodyOf(manifest, { ...pass.key, created: true })];
  return [after.metadata.uid ? before : asApplied(before), after];
}

function remarksOf(convergence: Convergence, old: OldSecrets, inventory: Inventory | undefined): Partial<ClusterDiff> {
  const { failures, pending, leftovers } = findingsOf(convergence);
  const secrets = [...old.inputs, ...old.derived.values()].flat();
  const masked = (finding: Finding): Finding => ({
    ...finding,
    namespace: finding.namespace && redact(finding.namespace, secrets),
    name: redact(finding.name, secrets),
    message: redact(finding.message, secrets),
  });
  const leftBefore = new Set(inventory?.entries.filter(({ state }) => state === 'left').map(keyOf));
  const isNews = convergence.leftovers.map(({ ref }) => !leftBefore.has(keyOf(ref)));
  return {
    failures: failures.map(masked),
    pending: pending.map(masked),
    leftovers: leftovers.filter((_, index) => isNews[index]).map(masked),
    warnings: convergence.rendering.warnings,
  };
}
