import { CONTROL_ANNOTATIONS } from '../../api/names.ts';
import { keyOfBundle } from '../../api/resources.ts';
import type { Bundle, Delivery, TargetCluster } from '../../api/types.ts';
import { digestOf } from '../../base/json.ts';
import { withValueAt } from '../../base/pointers.ts';
import type { Clusters } from '../../clusters/clusters.ts';
import { consentOf } from '../../drops/approvals.ts';
import { type ChangeSet, sortedChanges } from '../../engine/change-set.ts';
import { converge } from '../../engine/converge.ts';
import { toFindings } from '../../engine/findings.ts';
import { type Masker, maskError, maskerFor } from '../../engine/masking.ts';
import { checkReadable, openTarget } from '../../engine/pass/open-target.ts';
import type { Change } from '../../engine/pass/pass.ts';
import type { Hub, Target } from '../../engine/pass/target.ts';
import { connectHub, connectTarget } from '../../engine/pass/target.ts';
import { applyBody } from '../../engine/plan/body.ts';
import type { Inventory } from '../../inventory/inventory.ts';
import { isHubError, isKubeError, UnreachableError } from '../../kube/errors.ts';
import { type KubeObject, keyOf, type ObjectRef, shownRef } from '../../kube/objects.ts';
import { SourceError } from '../../manifests/manifest.ts';
import { removalFor } from '../../placement/removal.ts';
import { type Masked, redact } from '../../redact/redact.ts';
import { withoutValues } from '../../redact/values.ts';
import type { Rendered } from '../../render/render.ts';
import type { Revision } from '../../revisions/history.ts';
import { madeWithSecrets, newSnapshot, type Snapshot } from '../../revisions/snapshot.ts';
import type { MaskedFinding } from '../../status/delivery.ts';
import { ACTIONS, type Action } from '../../telemetry/actions.ts';
import { type OldSecrets, readOldSecrets } from './old-secrets.ts';
import { asApplied, hunksOf, withoutNoise } from './patch.ts';
import type { RenderPreview } from './render-preview.ts';

const WITHHELD =
  'no diff is shown: the hub cannot read the revision that this cluster has, and so cannot mask its secrets';

export interface ObjectChange extends Omit<ObjectRef, 'apiVersion'> {
  readonly action: (typeof ACTIONS)[Action]['verb'];
  readonly note?: Masked | typeof WITHHELD;
  /** The hunks of a unified diff. */
  readonly diff?: readonly Masked[];
}

/** What a push would do on one cluster. No text in it holds a secret value. */
export interface ClusterDiff {
  readonly cluster: string;
  /** It would stop being selected, and its objects would be pruned or orphaned. */
  readonly departs?: 'Prune' | 'Orphan';
  readonly error?: Masked;
  readonly changes: readonly ObjectChange[];
  readonly failures?: readonly MaskedFinding[];
  readonly pending?: readonly MaskedFinding[];
  /** Objects that the push would drop but not delete. */
  readonly leftovers?: readonly MaskedFinding[];
  /** Objects with hand-added fields that the push would leave. */
  readonly additions?: readonly MaskedFinding[];
  readonly warnings?: readonly Masked[];
  /** The prunes among `changes` are a large drop on this cluster, and would wait for approval. */
  readonly needsPruneApproval?: true;
}

export interface DiffInput {
  readonly present: Bundle | undefined;
  readonly bundle: Bundle;
  /** Read from the sources, so that it has its files. */
  readonly snapshot: Snapshot;
  readonly revisions: readonly Revision[];
  readonly deliveries: readonly Delivery[];
}

/** Runs the apply pass as a dry run, which writes nothing on any cluster or on the hub. */
export class Differ {
  readonly #clusters: Clusters;
  readonly #hub: Hub;
  readonly #input: DiffInput;
  readonly #preview: RenderPreview | undefined;
  /** Most clusters have the same diffs, which are worked out and held once. */
  readonly #hunks = new Map<string, Masked[]>();

  /** `preview` is needed if the snapshot has sources to render. */
  constructor(clusters: Clusters, input: DiffInput, preview?: RenderPreview) {
    this.#preview = preview;
    this.#clusters = clusters;
    this.#hub = connectHub(clusters);
    this.#input = input;
  }

  async diffCluster(cluster: TargetCluster, isDeselected: boolean): Promise<ClusterDiff> {
    const { name } = cluster.metadata;
    const { bundle, deliveries } = this.#input;
    const delivery = deliveries.find(({ spec }) => spec.cluster === name);
    const departs = isDeselected ? removalFor(bundle, delivery?.spec) : undefined;
    const nothing = { cluster: name, departs, changes: [] };
    if (departs === 'Orphan') return nothing;
    try {
      const target = await connectTarget(this.#clusters, { ...keyOfBundle(bundle), cluster: name }, cluster);
      if (!target) return { ...nothing, error: this.#mask('it does not list this tenant') };
      if (target instanceof UnreachableError) throw target;
      return { ...nothing, ...(await this.#dryRun(target, departs ? newSnapshot({}, []) : this.#input.snapshot)) };
    } catch (error) {
      if (isHubError(error)) throw error;
      if (isKubeError(error) || error instanceof SourceError) return { ...nothing, error: this.#mask(error.message) };
      throw error;
    }
  }

  #mask(error: string): Masked {
    return maskError(error, this.#input.snapshot);
  }

  async #dryRun(connected: Target, proposed: Snapshot): Promise<Partial<ClusterDiff>> {
    const { present, bundle, revisions, deliveries } = this.#input;
    const hadInventory = deliveries.some(
      ({ spec, status }) => spec.cluster === connected.key.cluster && status?.hasInventory,
    );
    const { target, verdict, stored } = await openTarget(this.#clusters, connected, { hadInventory, dryRun: true });
    const refusal = verdict.status === 'False' ? verdict : checkReadable(target, stored);
    if (refusal) return { error: this.#mask(refusal.message) };
    const snapshot = proposed.settings.trees && this.#preview ? await this.#preview.renderFor(target) : proposed;
    const latest = revisions.at(-1);
    const revision = (latest?.number ?? 0) + 1;
    const history = latest?.history ?? present?.metadata.uid ?? 'new';
    const desired = {
      snapshot,
      provenance: { history, revision, latest: revision, digest: snapshot.digest },
      stored,
      hadInventory,
      isNew: true,
      sync: bundle.metadata.annotations?.[CONTROL_ANNOTATIONS.sync],
      pruneDeselected: bundle.spec.targets?.onDeselect === 'Prune',
      currentPolicy: async () => bundle.spec.policy,
      pruneConsent: async () => consentOf(bundle),
    };
    const onCluster = stored?.inventory?.provenance;
    const [changeSet, old] = await Promise.all([
      converge(this.#hub, target, desired, { dryRun: true, now: Date.now, stopAt: Number.POSITIVE_INFINITY }),
      readOldSecrets(
        this.#hub,
        target,
        revisions,
        stored?.inventory,
        present?.status?.lastAppliedRevision,
        await this.#delivered(target),
      ),
    ]);
    const mayHoldSecrets = onCluster?.history === history || snapshot.settings.secretInputs !== undefined;
    const masker = maskerFor(changeSet, old);
    const changes = this.#describeChanges(changeSet, masker, old, !old.isComplete && mayHoldSecrets);
    return {
      changes,
      needsPruneApproval: changeSet.heldDrop && true,
      ...maskedFindings(changeSet, masker, old, stored?.inventory),
    };
  }

  async #delivered({ key }: Target): Promise<Snapshot | undefined> {
    const spec = this.#input.deliveries.find(({ spec }) => spec.cluster === key.cluster)?.spec;
    return (
      spec?.rendering &&
      this.#hub.revisions.loadIfIntact(key, {
        number: spec.revision,
        digest: spec.digest,
        renderings: spec.rendering.ids,
      })
    );
  }

  #describeChanges(changeSet: ChangeSet, masker: Masker, old: OldSecrets, hidesLive: boolean): ObjectChange[] {
    const { rendering } = changeSet;
    const manifests = new Map(rendering.manifests.map((manifest) => [manifest.key, manifest]));
    const hidesValues = madeWithSecrets([changeSet.snapshot, ...old.snapshots]);
    const describe = ([key, change]: [string, Change]): ObjectChange => {
      const manifest = manifests.get(key);
      const earlier = [...old.inputs, ...(old.derived.get(key) ?? [])];
      const { kind, namespace, name } = shownRef(change.ref);
      const hide = (text: string): string => (old.derived.has(key) ? redact(text, earlier) : text);
      const named = {
        action: ACTIONS[change.action].verb,
        kind,
        namespace: namespace && hide(namespace),
        name: hide(name),
      };
      if (hidesLive && change.before && change.after) return { ...named, note: WITHHELD };
      const sides = manifest && diffSides(changeSet, change, manifest);
      return {
        ...named,
        note: change.note ? masker.mask(change.ref, change.note) : undefined,
        diff: sides && this.#diff(masker, change.ref, hidesValues(change.ref), ...sides),
      };
    };
    return sortedChanges(changeSet).map(describe);
  }

  #diff(
    masker: Masker,
    ref: ObjectRef,
    hidesValues: boolean,
    live: KubeObject | undefined,
    wanted: KubeObject,
  ): Masked[] {
    const sides = [live && withoutNoise(live), withoutNoise(wanted)] as const;
    const [before, after] = masker.maskSides(ref, ...(hidesValues ? withoutValues(...sides) : sides));
    const id = digestOf([before, after]);
    const hunks = this.#hunks.get(id) ?? hunksOf(before, after);
    this.#hunks.set(id, hunks);
    return hunks;
  }
}

/** Both sides come from the server, with its defaults, or else neither has them. */
function diffSides(
  { key }: ChangeSet,
  { before, after }: Change,
  manifest: Rendered,
): [KubeObject | undefined, KubeObject] | undefined {
  if (!after) return undefined;
  if (!before) {
    const body = applyBody(manifest, { ...key, created: true });
    return [undefined, withValueAt(body, '/metadata/ownerReferences', after.metadata.ownerReferences)];
  }
  return [after.metadata.uid ? before : asApplied(before), after];
}

function maskedFindings(
  changeSet: ChangeSet,
  masker: Masker,
  old: OldSecrets,
  inventory: Inventory | undefined,
): Partial<ClusterDiff> {
  const { failures, pending, leftovers, additions, warnings } = toFindings(changeSet, masker);
  const secrets = [...old.inputs, ...old.derived.values()].flat();
  const masked = (finding: MaskedFinding): MaskedFinding => ({
    ...finding,
    namespace: finding.namespace && redact(finding.namespace, secrets),
    name: redact(finding.name, secrets),
    message: redact(finding.message, secrets),
  });
  const leftBefore = new Set(inventory?.entries.filter(({ state }) => state === 'left').map(keyOf));
  const isNew = changeSet.leftovers.map(({ ref }) => !leftBefore.has(keyOf(ref)));
  return {
    failures: failures.map(masked),
    pending: pending.map(masked),
    leftovers: leftovers.filter((_, index) => isNew[index]).map(masked),
    additions: additions.length > 0 ? additions.map(masked) : undefined,
    warnings,
  };
}
