import { z } from 'zod';
import { pruneApproval } from './bundle-spec.ts';
import { conditionsField, labelSelector, reasonField } from './fields.ts';
import { journal, repair } from './journal-spec.ts';
import { originStatus } from './origin-spec.ts';
import type { Reason } from './reasons.ts';

export const finding = z.strictObject({
  cluster: z.string().describe('The TargetCluster.'),
  kind: z.string().describe("The object's kind."),
  namespace: z.string().optional().describe("The object's namespace."),
  name: z.string().describe("The object's name."),
  reason: reasonField<Reason>(),
  message: z.string().describe('The cause and its remedy, for people.'),
});

export const retry = z.strictObject({
  token: z.string().describe('Only the retry message with this token counts.'),
  attempt: z.int().describe('How many passes in a row have had to run again.'),
  dueAt: z.string().describe('When the next pass should run.'),
});

const findings = z.array(finding).optional();

const common = {
  observedGeneration: z.int().describe('The generation that this status describes; -1 until it has been seen.'),
  revision: z.int().optional().describe('The revision that this status describes.'),
  conditions: conditionsField<Reason>().optional().describe('Applied, Available, Ready and Stalled.'),
  failures: findings.describe('Manifests that failed, up to 100.'),
  pending: findings.describe('Manifests that wait, and for what, up to 100.'),
  unhealthy: findings.describe('Objects that are applied but not healthy: up to 20, the degraded first.'),
  leftovers: findings.describe('Objects that are no longer wanted but still there, and why, up to 100.'),
  additions: findings.describe('Objects with fields that were added with kubectl and that stay, up to 100.'),
  differences: findings.describe('In Report mode, what Enforce would create, change, recreate or prune, up to 100.'),
  warnings: z.array(z.string()).optional().describe('Skipped hooks, overrides that match nothing, and the like.'),
  pruneRequest: pruneApproval.optional().describe("What to add to the Bundle's pruneApprovals to allow a large drop."),
  retry: retry.optional().describe('The next pass that is planned.'),
};

export const sourceRead = z.strictObject({
  apiVersion: z.string().describe('API group and version.'),
  plural: z.string().describe('The resource.'),
  namespace: z.string().optional().describe('The namespace on the hub.'),
  name: z.string().optional().describe('The one object read, if not a list.'),
  labelSelector: labelSelector.optional().describe('The objects read from a list.'),
  version: z.string().describe('A digest of the versions that were read.'),
});

export const rolloutStatus = z.strictObject({
  completedRevision: z.int().optional().describe('The last revision that finished its rollout.'),
  stage: z.string().optional().describe('The stage that the rollout is in.'),
  passed: z.array(z.string()).optional().describe('The stages that this revision has passed.'),
  skipped: z.array(z.string()).optional().describe('The stages that it went past because they have no cluster.'),
  waitsFor: z
    .enum(['Clusters', 'Soak', 'Approval', 'Halted', 'EmptyStage', 'Suspended'])
    .optional()
    .describe('What the rollout waits for; absent when it is complete.'),
  message: z.string().optional().describe('The same, for people.'),
  clusters: z.array(z.string()).optional().describe('The first few of the clusters that it waits for.'),
  soakUntil: z.string().optional().describe("When the stage's soak ends."),
});

const rotatedRevision = z.strictObject({
  revision: z.int().describe('The revision.'),
  at: z.string().optional().describe('When it was last given new values.'),
  secret: z.string().optional().describe('The Secret whose value it has refused.'),
  refused: z
    .enum(['Render', 'Revision', 'RolledBack'])
    .optional()
    .describe(
      'Why it keeps a value: the new one does not render, needs a new revision, or is in one that was rolled back.',
    ),
  message: z.string().optional().describe('The same, for people.'),
});

export const rotationStatus = z.strictObject({
  revisions: z.array(rotatedRevision).optional().describe('The revisions in use whose Secrets have changed.'),
  waitsFor: z
    .enum(['Clusters', 'Halted', 'Suspended'])
    .optional()
    .describe('What the rotation waits for; absent when it has landed.'),
  message: z.string().optional().describe('The same, for people.'),
  clusters: z.array(z.string()).optional().describe('The first few of the clusters that it waits for.'),
});

export const bundleStatus = z.strictObject({
  ...common,
  lastAppliedRevision: z.int().optional().describe('The last revision that was applied on every cluster.'),
  latestRevision: z.int().optional().describe('The highest revision in the history.'),
  clusters: z
    .strictObject({
      selected: z.int().describe('Clusters that the Bundle targets.'),
      updated: z.int().describe('Those that have been given the current revision.'),
      applied: z.int().describe('Those on which it is applied.'),
      available: z.int().describe('Those on which it is healthy.'),
      failed: z.int().describe('Those on which a manifest failed.'),
      unreachable: z.int().describe('Those that cannot be reached.'),
    })
    .optional()
    .describe('Counts of clusters.'),
  rollout: rolloutStatus.optional().describe("The current revision's way through the fleet."),
  rotation: rotationStatus.optional().describe('The way of new values of secret inputs through the fleet.'),
  origins: z.array(originStatus).optional().describe('What was last pulled from each git, oci and chart source.'),
  reads: z.array(sourceRead).optional().describe('The sources and inputs that were read, so that a change is seen.'),
  blankKeys: z.array(z.string()).optional().describe('Digests of the keys of sources that hold no manifests.'),
  journal: journal.optional().describe('The last changes of state, for Notifiers.'),
  observed: z.string().optional().describe('A digest of the clusters and Deliveries that this status sums up.'),
});

export const bundleDependency = z.strictObject({
  bundle: z.string().describe('The Bundle that is waited for.'),
  state: z.enum(['Met', 'Unmet', 'Unknown', 'Cycle']).describe('Its state on this cluster at the last pass.'),
});

export const imageUse = z.strictObject({
  image: z.string().describe('The image, as the live object names it.'),
  workload: z.string().describe('The first object that has it, and how many more do.'),
  state: z
    .enum(['Unhealthy', 'Replacing', 'Leftover'])
    .optional()
    .describe('The workload is not healthy; has a new image that is not healthy yet; or is no longer wanted.'),
});

export const deliveryStatus = z.strictObject({
  ...common,
  objects: z.int().optional().describe('How many objects the revision has on this cluster.'),
  images: z.array(imageUse).optional().describe('The images on the cluster when it was last read, up to 500.'),
  hasInventory: z.boolean().optional().describe('An inventory has been written on the target.'),
  proven: z
    .boolean()
    .optional()
    .describe('Everything is applied, every object is healthy or excused, and no prune is due.'),
  appliedRevision: z.int().optional().describe('The last revision that was wholly applied here.'),
  readyRevision: z.int().optional().describe('The last revision that was Ready here.'),
  unreadySince: z.string().optional().describe('When it was first seen not to be Ready.'),
  provenRevision: z.int().optional().describe('The revision that is proven here. A suspension leaves it as it was.'),
  unprovenSince: z.string().optional().describe('When it was first seen not to be proven.'),
  settledRotation: z.string().optional().describe('The last rotation whose spec.rotation.awaits has been met.'),
  outcome: z.string().optional().describe('A digest of this status. The inventory holds it too.'),
  dependencies: z.array(bundleDependency).optional().describe('The Bundles that this one depends on.'),
  repaired: repair.optional().describe('The last repair of drift, if a Notifier reports those.'),
  removed: z.boolean().optional().describe('The removal that spec.remove ordered is done.'),
});
