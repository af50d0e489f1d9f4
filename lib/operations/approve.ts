import { type BundleKey, LIMITS } from '../api/names.ts';
import type { BundleSpec, Finding } from '../api/types.ts';
import { toJson } from '../base/json.ts';
import { withApproval, withoutSpent } from '../drops/approvals.ts';
import type { KubeClient } from '../kube/client.ts';
import type { BundleChange, BundlePatch, ChangeRequest } from './bundles.ts';
import { editBundle, readBundle, readDeliveries, waitUntilObserved } from './bundles.ts';
import { requireStage } from './status/wait-condition.ts';
import { type Signature, sign } from './user.ts';

export interface ApproveRequest extends ChangeRequest {
  readonly stage: string;
  /** By default, the revision that is being delivered. */
  readonly revision?: number;
}

export interface ApproveResult extends BundleChange {
  readonly revision: number;
}

/** Adds an approval and keeps the earlier ones for the history. Undefined if the approval is already there. */
export function approvalPatch(
  { approvals = [] }: BundleSpec,
  stage: string,
  revision: number,
  signature: Signature,
): BundlePatch | undefined {
  if (approvals.some((one) => one.stage === stage && one.revision === revision)) return undefined;
  return { spec: { approvals: [...approvals, { stage, revision, ...signature }].slice(-LIMITS.records) } };
}

/** Lets one revision of a Bundle enter a rollout stage that needs approval. */
export async function approve(hub: KubeClient, key: BundleKey, request: ApproveRequest): Promise<ApproveResult> {
  const { stage } = request;
  const name = key.bundle;
  const bundle = await readBundle(hub, key);
  requireStage(bundle.spec, stage);
  requireStage(bundle.spec, request.awaitedStage);
  if (!bundle.spec.rollout?.stages?.some((one) => one.name === stage && one.approval))
    throw new Error(`stage ${stage} needs no approval`);
  const observed = await waitUntilObserved(hub, bundle);
  const current = observed?.status?.revision;
  const revision = request.revision ?? current;
  if (!revision)
    throw new Error(
      `kubeferry has not made a revision of the latest change to ${name} yet, so there is nothing to approve`,
    );
  // Approving a future revision would release a push that nobody has reviewed.
  if (revision > ((observed ?? bundle).status?.latestRevision ?? 0))
    throw new Error(`${name} has no revision ${revision} yet`);
  const signature = await sign(hub);
  const edit = await editBundle(hub, key, ({ spec }) => approvalPatch(spec, stage, revision, signature));
  const warnings =
    current && current !== revision ? [`${name} is at revision ${current}, which this approval does not release`] : [];
  return { ...edit, spec: edit.before.spec, revision, warnings };
}

export interface ApprovePruneResult extends BundleChange {
  /** The objects that waited, as far as status lists them. */
  readonly listed: readonly Finding[];
}

/** Approves the large drops that the Bundle's status asks about, and nothing that is dropped later. */
export async function approvePrune(
  hub: KubeClient,
  key: BundleKey,
  request: ChangeRequest,
): Promise<ApprovePruneResult> {
  const name = key.bundle;
  const read = await readBundle(hub, key);
  requireStage(read.spec, request.awaitedStage);
  const [bundle, deliveries] = await Promise.all([waitUntilObserved(hub, read), readDeliveries(hub, key)]);
  if (!bundle)
    throw new Error(`kubeferry has not seen the latest change to ${name} yet, so there is nothing to approve`);
  const { pruneRequest, leftovers = [], latestRevision = 0 } = bundle.status ?? {};
  if (!pruneRequest) throw new Error(`${name} has no drop that waits for approval`);
  const signature = await sign(hub);
  const edit = await editBundle(hub, key, ({ spec: { pruneApprovals: before = [] } }) => {
    if (before.some(({ by, at, ...approval }) => toJson(approval) === toJson(pruneRequest))) return undefined;
    const pruneApprovals = withApproval(withoutSpent(before, deliveries, latestRevision), {
      ...pruneRequest,
      ...signature,
    });
    return toJson(pruneApprovals) === toJson(before) ? undefined : { spec: { pruneApprovals } };
  });
  const listed = leftovers.filter(({ reason }) => reason === 'PruneNeedsApproval');
  return { ...edit, spec: edit.before.spec, listed, warnings: [] };
}
