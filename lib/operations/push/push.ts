import { commandFor } from '../../api/commands.ts';
import { currentCondition } from '../../api/conditions.ts';
import type { BundleKey } from '../../api/names.ts';
import { CONTROL_ANNOTATIONS } from '../../api/names.ts';
import { bundleAt } from '../../api/resources.ts';
import type { Bundle, BundleSpec, TargetCluster } from '../../api/types.ts';
import { toJson } from '../../base/json.ts';
import type { KubeClient } from '../../kube/client.ts';
import { messageOf } from '../../kube/errors.ts';
import { emptyStageWarnings } from '../../placement/empty-stages.ts';
import { authorAnnotation } from '../../revisions/author.ts';
import type { Revision } from '../../revisions/history.ts';
import type { BundleChange, ChangeRequest } from '../bundles.ts';
import { readDeliveries, readFleet, retryOnConflict, timeAfter, waitUntilObserved, writeBundle } from '../bundles.ts';
import { requireStage } from '../status/wait-condition.ts';
import { whoAmI } from '../user.ts';
import { type ChangeCounts, DropChecker } from './drop.ts';
import { checkPin } from './pin.ts';
import type { PushInput, SpecUpdate } from './proposal.ts';
import { propose, validateInput } from './proposal.ts';
import type { SelectionChange } from './selection-change.ts';
import { changesSelection, compareSelections, deselectRefusal, selectionWarnings } from './selection-change.ts';
import type { UploadedSecrets } from './uploads.ts';
import { deleteUnusedUploads, isPushed, readUploadedSecrets, upload } from './uploads.ts';

export interface PushRequest extends SpecUpdate, ChangeRequest {
  /** Stored with the revision, for the history. */
  readonly note?: string;
}

export interface PushResult extends BundleChange {
  /** How many manifests were pushed. Undefined for a push of the spec alone. */
  readonly objects?: number;
  /** The name and version of the chart that was pushed. */
  readonly chart?: string;
  /** Undefined if the push could not be compared with the last revision. */
  readonly counts?: ChangeCounts;
  /** A push of the spec alone has kept the manifests of an earlier push. */
  readonly keptManifests: boolean;
  readonly selectionChange: SelectionChange;
  /** Resolves, with warnings, once the source Secrets that this push replaced have been deleted. */
  readonly cleanup: Promise<readonly string[]>;
}

interface HubState {
  readonly before: Bundle | undefined;
  readonly uploaded: UploadedSecrets;
  readonly fleet: TargetCluster[] | undefined;
  readonly revisions: readonly Revision[];
  readonly drops: DropChecker;
  readonly user: string | undefined;
}

async function readHub(hub: KubeClient, key: BundleKey): Promise<HubState> {
  const drops = new DropChecker(hub, key);
  const [before, uploaded, fleet, revisions, user] = await Promise.all([
    hub.get<Bundle>(bundleAt(key)),
    readUploadedSecrets(hub, key),
    readFleet(hub),
    drops.readRevisions(),
    whoAmI(hub),
  ]);
  return { before, uploaded, fleet, revisions, drops, user };
}

/** An approval is tied to the latest revision, so a push that gives one first lets place store the previous push. */
async function readHubToApprove(hub: KubeClient, key: BundleKey): Promise<HubState> {
  const bundle = await hub.get<Bundle>(bundleAt(key));
  if (bundle) await waitUntilObserved(hub, bundle);
  return readHub(hub, key);
}

/** An unchanged Bundle is still written if it is stalled on TargetAhead, since a new force annotation ends that. */
function needsWrite(present: Bundle | undefined, next: Bundle): boolean {
  const content = ({ spec, metadata }: Bundle): string => toJson([spec, metadata.labels, metadata.annotations]);
  return (
    !present || content(present) !== content(next) || currentCondition(present, 'Stalled')?.reason === 'TargetAhead'
  );
}

/** Sets the force annotation to a new time, replaces the previous push's note, and signs a new spec. */
function withPushAnnotations(bundle: Bundle, note: string | undefined, before?: Bundle, user?: string): Bundle {
  const { [CONTROL_ANNOTATIONS.note]: _, ...others } = bundle.metadata.annotations ?? {};
  const annotations = {
    ...others,
    [CONTROL_ANNOTATIONS.force]: timeAfter(others[CONTROL_ANNOTATIONS.force]),
    ...(user && toJson(before?.spec) !== toJson(bundle.spec) && authorAnnotation(before?.metadata, user)),
    ...(note && { [CONTROL_ANNOTATIONS.note]: note }),
  };
  return { ...bundle, metadata: { ...bundle.metadata, annotations } };
}

function pushWarnings(key: BundleKey, spec: BundleSpec, selectionChange: SelectionChange): string[] {
  const suspended = `${key.bundle} is suspended, so nothing is delivered until ${commandFor('resume', key)}`;
  return [
    ...selectionWarnings(key, selectionChange),
    ...emptyStageWarnings(spec, selectionChange.selection?.clusters ?? []),
    ...(spec.suspend ? [suspended] : []),
  ];
}

/** One attempt, which fails with a 409 if the Bundle has changed since the hub was read. */
async function tryPush(
  hub: KubeClient,
  key: BundleKey,
  request: PushRequest,
  input: PushInput,
  { before, uploaded, fleet, revisions, drops, user }: HubState,
): Promise<PushResult> {
  const { bundle: unpinned, uploads } = propose(key, request, input, before);
  const pin = await checkPin(hub, {
    present: before,
    proposed: unpinned,
    revisions,
    input,
    force: request.force,
    drops,
  });
  if (pin.refusal) throw new Error(pin.refusal);
  const proposed = pin.bundle;
  requireStage(proposed.spec, request.awaitedStage);
  const deliveries = changesSelection(before, proposed) ? await readDeliveries(hub, key) : [];
  const selectionChange = compareSelections(before, proposed, fleet, deliveries);
  const deselected = selectionChange.dropped;
  if (deselected.length > 0 && !request.allowDeselect) throw new Error(deselectRefusal(proposed, selectionChange));
  const { bundle, counts, refusal } = await drops.check({
    present: before,
    proposed,
    update: request,
    input,
    revisions,
    fleet,
    deselected,
  });
  if (refusal) throw new Error(refusal);
  const { spec } = bundle;
  const next = needsWrite(before, bundle) ? withPushAnnotations(bundle, request.note, before, user) : undefined;
  // Dry-run the write first, so that a spec which the API server rejects leaves no source Secrets behind.
  if (next && input.file && uploads.length > 0) await writeBundle(hub, next, true);
  const created = await upload(hub, key, uploads, uploaded, before?.spec);
  const written = next && (await writeBundle(hub, next));
  const deleting = written ? deleteUnusedUploads(hub, uploaded, before?.spec, spec) : Promise.resolve();
  return {
    before,
    written,
    spec,
    hasUploaded: created > 0,
    objects: input.manifests?.length,
    chart: input.chart && `${input.chart.name} ${input.chart.version}`,
    counts,
    keptManifests:
      !input.manifests && !input.chart && (spec.sources ?? []).some((source) => isPushed(key.bundle, source)),
    selectionChange,
    warnings: [...pin.warnings, ...pushWarnings(key, spec, selectionChange)],
    cleanup: deleting.then(
      () => [],
      (error: unknown) => [`the uploads that this push replaced are still on the hub: ${messageOf(error)}`],
    ),
  };
}

/**
 * Uploads manifests as source Secrets, and creates or updates the Bundle that names them.
 * `readInput` is a function so that the input is parsed while the hub is being read.
 */
export async function push(
  hub: KubeClient,
  key: BundleKey,
  request: PushRequest,
  readInput: () => Promise<PushInput>,
): Promise<PushResult> {
  const read = request.allowPrune ? readHubToApprove : readHub;
  const firstRead = read(hub, key);
  // An error in the input is reported first, even if the hub's error arrives sooner.
  firstRead.catch(() => undefined);
  const input = await readInput();
  validateInput(input);
  return retryOnConflict(async (isRetry) =>
    tryPush(hub, key, request, input, await (isRetry ? readHub(hub, key) : firstRead)),
  );
}
