// Compares a push with the Bundle's last revision, and turns `--allow-prune` and `--allow-deselect` into approvals.

import pMap from 'p-map';
import type { BundleKey } from '../../api/names.ts';
import { keyOfBundle } from '../../api/resources.ts';
import type { Bundle, Delivery, PruneApproval, TargetCluster } from '../../api/types.ts';
import { toJson } from '../../base/json.ts';
import { once } from '../../base/once.ts';
import type { Connection } from '../../clusters/clusters.ts';
import {
  approvalOfManifests,
  idOfItem,
  removalId,
  shortId,
  withApproval,
  withoutSpent,
} from '../../drops/approvals.ts';
import { type Located, locate, manifestKey, mayBeDeselected, mayBeDropped } from '../../drops/compare.ts';
import { baseRevision, judgeDrop, type LargeDrop, newlyBlank } from '../../drops/judge.ts';
import type { KubeClient } from '../../kube/client.ts';
import { Discovery } from '../../kube/discovery.ts';
import { ignoreCodes } from '../../kube/errors.ts';
import { nameOf } from '../../kube/objects.ts';
import { isOrigin } from '../../origins/origin.ts';
import { type Revision, readHistory } from '../../revisions/history.ts';
import { RevisionStore } from '../../revisions/store.ts';
import { revisionSpec } from '../../sources/revision-spec.ts';
import { SourceReader, type SourceResult } from '../../sources/source-reader.ts';
import { readDeliveries } from '../bundles.ts';
import { chartUploads } from './chart.ts';
import { blankFileIds, type PushInput, type SpecUpdate, withOrigins } from './proposal.ts';
import { isPushed } from './uploads.ts';

const LISTED = 100;

/** How many manifests differ from those of the last revision. */
export interface ChangeCounts {
  readonly added: number;
  readonly changed: number;
  readonly dropped: number;
}

export interface DropCheckInput {
  readonly present: Bundle | undefined;
  readonly proposed: Bundle;
  readonly update: SpecUpdate;
  readonly input: PushInput;
  readonly revisions: readonly Revision[];
  readonly fleet: readonly TargetCluster[] | undefined;
  /** The clusters that the new targets drop. */
  readonly deselected: readonly string[];
}

export interface DropCheck {
  /** The proposed Bundle, with the approvals that it is to have. */
  readonly bundle: Bundle;
  /** Undefined if the sources or the last revision cannot be read. place then judges the push by itself. */
  readonly counts?: ChangeCounts;
  readonly refusal?: string;
}

interface ManifestCheck extends Pick<DropCheck, 'counts' | 'refusal'> {
  /** The manifests that the push may drop, and those of them that its flags approve. */
  readonly droppable?: readonly Located[];
  readonly approved?: readonly Located[];
  /** The first revision whose approvals are for a change that no cluster has been given. By default the latest. */
  readonly unusedSince?: number;
  /** The secret values that went into the renderings, which the names of `approved` may hold. */
  readonly secrets?: readonly string[];
}

function dropRefusal({ why, lost }: LargeDrop): string {
  const names = lost.slice(0, LISTED).map((one) => `  ${nameOf(one)}`);
  const rest = lost.length > LISTED ? [`  and ${lost.length - LISTED} more, which kubeferry diff lists`] : [];
  return [`this push ${why}:`, ...names, ...rest, 'if that is meant, add --allow-prune'].join('\n');
}

/**
 * An approval of revision `since` or later is for a change that no cluster has yet. Of its manifests, only those that
 * this push drops too stay approved, so that the approval cannot cover a later slip.
 */
function narrowed(approvals: readonly PruneApproval[], since: number, droppable: readonly Located[]): PruneApproval[] {
  const ids = once(() => new Set(droppable.flatMap(({ key, manifest }) => [key, manifestKey(manifest)].map(shortId))));
  return approvals.flatMap((approval) => {
    if (approval.revision < since || !approval.objects) return approval;
    const objects = approval.objects.filter((item) => ids().has(idOfItem(item)));
    return objects.length > 0 || approval.drops ? { ...approval, objects } : [];
  });
}

/** Checks the pushes to one Bundle. `push` and `diff` share it, so that they refuse the same input. */
export class DropChecker {
  readonly #hub: Connection;
  readonly #key: BundleKey;
  readonly #sources: SourceReader;
  readonly #store: RevisionStore;

  constructor(client: KubeClient, key: BundleKey) {
    this.#hub = { client, discovery: new Discovery(client) };
    this.#key = key;
    this.#sources = new SourceReader(this.#hub);
    this.#store = new RevisionStore(client);
  }

  /** Lists the history, and starts to fetch the latest revision, which is the one to compare with unless one is pinned. */
  async readRevisions(): Promise<readonly Revision[]> {
    const { revisions } = await readHistory(this.#hub.client, this.#key);
    const latest = revisions.at(-1);
    if (latest) this.#store.prefetch(this.#key, latest);
    return revisions;
  }

  /** Reads the sources of the proposed Bundle, with the new manifests in place of the Secrets not yet uploaded. */
  readProposed(bundle: Bundle, { manifests, chart }: PushInput): Promise<SourceResult> {
    const sources = bundle.spec.sources?.filter(
      (source) => !manifests || source.archive || !isPushed(this.#key.bundle, source),
    );
    const uploads = new Map(chartUploads(this.#key.bundle, chart).map(({ name, data }) => [name, data()]));
    return this.#sources.read(
      { ...bundle, spec: { ...bundle.spec, sources } },
      { extra: withOrigins(manifests), uploads },
    );
  }

  async check(push: DropCheckInput): Promise<DropCheck> {
    const { proposed, revisions, update, deselected } = push;
    const latest = revisions.at(-1)?.number ?? 1;
    const deliveries = once(() => readDeliveries(this.#hub.client, keyOfBundle(proposed)));
    const {
      counts,
      refusal,
      droppable,
      approved = [],
      unusedSince,
      secrets,
    } = await this.#checkManifests(push, latest, deliveries);

    let approvals = proposed.spec.pruneApprovals ?? [];
    if (droppable) approvals = narrowed(approvals, Math.min(latest, unusedSince ?? latest), droppable);
    // A push that changes nothing writes nothing, and approvals in a Bundle file are its author's to remove.
    const mayTidy =
      counts && counts.added + counts.changed + counts.dropped > 0 && !push.input.file?.spec.pruneApprovals;
    if (mayTidy && approvals.length > 0) approvals = withoutSpent(approvals, await deliveries(), latest);
    const keys = approved.map(({ manifest }) => manifestKey(manifest));
    approvals = withApproval(approvals, approvalOfManifests(latest, keys, secrets));
    if (update.allowDeselect && deselected.length > 0 && proposed.spec.targets?.onDeselect === 'Prune') {
      const leaving = (await deliveries()).filter(({ spec }) => deselected.includes(spec.cluster));
      approvals = withApproval(approvals, { revision: latest, drops: leaving.map(removalId).sort() });
    }
    const pruneApprovals = approvals.length > 0 ? approvals : undefined;
    return { bundle: { ...proposed, spec: { ...proposed.spec, pruneApprovals } }, counts, refusal };
  }

  /**
   * What a chart or folder drops is known only once it is rendered for each cluster, so place judges that. `--allow-prune`
   * names every object that the clusters have, for the one revision that this push makes.
   */
  async #checkRendered(
    { present, proposed, update }: DropCheckInput,
    deliveries: () => Promise<readonly Delivery[]>,
  ): Promise<ManifestCheck> {
    if (!present || toJson(revisionSpec(present.spec)) === toJson(revisionSpec(proposed.spec))) return {};
    if (!update.allowPrune && !proposed.spec.pruneApprovals) return { droppable: [] };
    const specs = (await deliveries()).map(({ spec }) => spec);
    // If the approved revision did not render, its approval of every object would pass to this one.
    const given = specs.flatMap(({ latest, report }) => (report ? [] : latest));
    const unusedSince = given.length > 0 ? Math.max(...given) : undefined;
    if (!update.allowPrune) return { droppable: [], unusedSince };
    const distinct = new Map(specs.map((spec) => [`${spec.revision} ${spec.rendering?.names}`, spec]));
    const load = ({
      revision: number,
      digest,
      rendering,
    }: Delivery['spec']): ReturnType<RevisionStore['loadIfIntact']> =>
      this.#store.loadIfIntact(this.#key, { number, digest, renderings: rendering?.ids });
    const snapshots = await pMap(distinct.values(), load, { concurrency: 8 });
    const located = snapshots.flatMap((snapshot) => (snapshot ? locate(snapshot, () => true) : []));
    const secrets = snapshots.flatMap((snapshot) => snapshot?.settings.renderedSecrets ?? []);
    return {
      droppable: [],
      secrets,
      approved: [...new Map(located.map((one) => [manifestKey(one.manifest), one])).values()],
    };
  }

  async #checkManifests(
    push: DropCheckInput,
    latest: number,
    deliveries: () => Promise<readonly Delivery[]>,
  ): Promise<ManifestCheck> {
    const { present, proposed, update, input, revisions, fleet } = push;
    const isRendered = proposed.spec.sources?.some((source) => source.archive || isOrigin(source));
    if (isRendered || (present && baseRevision(present, { revisions })?.salt))
      return this.#checkRendered(push, deliveries);
    // Inputs are left out: they name no manifest, and whoever pushes may not be allowed to read them.
    const withoutInputs = { ...proposed, spec: { ...proposed.spec, inputs: undefined } };
    const reading = await this.readProposed(withoutInputs, input).catch(ignoreCodes(403));
    if (!reading || 'error' in reading) return {};
    const to = reading.snapshot;
    const base = present && baseRevision(present, { revisions });
    if (!base) return { counts: { added: to.manifests.length, changed: 0, dropped: 0 } };
    const from = await this.#store.loadIfIntact(this.#key, base, to.parts).catch(ignoreCodes(403));
    if (!from) return {};

    const { comparison, large } = await judgeDrop({
      hub: this.#hub,
      sources: this.#sources,
      bundle: proposed,
      from,
      to,
      latest,
      newlyBlank: [
        ...newlyBlank(input.blankFiles ?? [], blankFileIds(present)),
        ...newlyBlank(reading.blankKeys, present.status?.blankKeys),
      ],
      readTargets: async () => ({ deliveries: await deliveries(), fleet }),
    });
    const { added, changed, dropped } = comparison;
    const droppable = mayBeDropped(from, to, comparison);
    const deselected = update.allowDeselect ? mayBeDeselected(from, to, comparison) : [];
    const stillWanted = new Set(deselected).difference(new Set(dropped));
    return {
      counts: { added: added.length, changed: changed.length, dropped: dropped.length },
      refusal: large && !update.allowPrune ? dropRefusal(large) : undefined,
      droppable,
      approved: update.allowPrune ? droppable : [...stillWanted],
    };
  }
}
