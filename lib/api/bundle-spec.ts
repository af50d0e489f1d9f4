import { z } from 'zod';
import {
  anyObject,
  exactlyOneOf,
  expression,
  keyedBy,
  labelSelector,
  namespaceName,
  objectName,
  objectRef,
  rules,
  shortName,
} from './fields.ts';
import { archive, helm, substitute } from './helm-spec.ts';
import { LIMITS } from './names.ts';
import { chartOrigin, decrypt, gitOrigin, interval, ociOrigin } from './origin-spec.ts';
import { author, signature, suspensions } from './record-spec.ts';

const localRef = z.strictObject({ name: objectName.describe("Its name, in the Bundle's namespace.") });

export const hubObjects = z.strictObject({
  apiVersion: z.string().min(1).describe('API group and version of the objects to copy.'),
  kind: z.string().min(1).describe('Kind of the objects to copy.'),
  namespace: namespaceName.optional().describe("Where they are on the hub; by default the Bundle's namespace."),
  labelSelector: labelSelector.optional().describe('Which of them to copy; by default all.'),
  followReferences: z.boolean().optional().describe('Also copy the templates that a ClusterClass refers to.'),
});

const source = z
  .strictObject({
    manifests: z.array(anyObject).optional().describe('Kubernetes objects, written inline.'),
    secretRef: localRef
      .optional()
      .describe('A Secret whose keys each hold YAML or JSON. Keys ending in .gz or .br are compressed.'),
    configMapRef: localRef.optional().describe('A ConfigMap whose keys each hold YAML or JSON.'),
    hubObjects: hubObjects.optional().describe('Objects on the hub to copy. Copies are create-only by default.'),
    git: gitOrigin.optional().describe('A git repository.'),
    oci: ociOrigin.optional().describe('An OCI artifact.'),
    chart: chartOrigin.optional().describe('A chart in a Helm repository.'),
    archive: archive.optional().describe('A chart on the hub; set by `push --chart`.'),
    helm: helm.optional().describe('How a chart is rendered for each cluster.'),
    substitute: substitute
      .optional()
      .describe("Variables to fill in, as Flux's postBuild does. Values may hold templates."),
    decrypt: decrypt.optional().describe('Decrypt the SOPS files of git or oci.'),
    interval: interval.optional().describe('How often to ask whether a ref has moved; by default 1m, and at least 1s.'),
  })
  .meta(
    rules(exactlyOneOf('manifests', 'secretRef', 'configMapRef', 'hubObjects', 'git', 'oci', 'chart', 'archive'), [
      '!(has(self.helm) || has(self.substitute)) || has(self.git) || has(self.oci) || has(self.chart) || has(self.archive)',
      'helm and substitute go with git, oci or chart',
    ]),
  );

const input = z
  .strictObject({
    name: z.string().min(1).max(63).describe('Templates read the keys as inputs.NAME.KEY.'),
    configMapRef: localRef.optional().describe('The ConfigMap to read.'),
    secretRef: localRef.optional().describe('The Secret to read. Its values never appear in status or logs.'),
    track: z
      .enum(['Latest', 'Revision'])
      .optional()
      .describe(
        'For a Secret. Latest, the default: a new value reaches each cluster with the revision that it has. Revision: it always makes a revision.',
      ),
  })
  .meta(rules(exactlyOneOf('configMapRef', 'secretRef')));

const targets = z
  .strictObject({
    clusterSelector: labelSelector.optional().describe('Clusters by label. {} is every cluster; absent is none.'),
    clusterNames: z.array(shortName).max(1000).optional().describe('Clusters by name, besides those selected.'),
    count: z.int().min(1).optional().describe('Pick this many of the matching clusters, and keep the choice stable.'),
    spreadBy: z.string().min(1).optional().describe('A cluster label across whose values count is spread.'),
    namespace: namespaceName.optional().describe('The namespace for manifests that name none; by default "default".'),
    createNamespace: z.boolean().optional().describe('Create that namespace where it is missing. It is never pruned.'),
    namespaceSelector: labelSelector
      .optional()
      .describe('Put a copy of each manifest that names no namespace in every matching namespace of the target.'),
    onDeselect: z
      .enum(['Orphan', 'Prune'])
      .optional()
      .describe('What becomes of objects when a cluster or namespace stops matching; by default Orphan.'),
  })
  .meta(
    rules(
      ['!(has(self.__namespace__) && has(self.namespaceSelector))', 'set namespace or namespaceSelector, not both'],
      [
        '!has(self.createNamespace) || !self.createNamespace || has(self.__namespace__)',
        'createNamespace needs namespace',
      ],
      ['!has(self.spreadBy) || has(self.count)', 'spreadBy needs count'],
    ),
  );

const jsonPatchOperation = z.strictObject({
  op: z.enum(['add', 'remove', 'replace', 'move', 'copy', 'test']).describe('The operation.'),
  path: z.string().describe('The JSON pointer that it acts on.'),
  from: z.string().optional().describe('The JSON pointer that move and copy read.'),
  value: z.unknown().optional().describe('The value for add, replace and test.'),
});

export const override = z
  .strictObject({
    clusterSelector: labelSelector.optional().describe('The clusters that it holds for; by default all.'),
    clusterNames: z.array(shortName).max(1000).optional().describe('Clusters by name, besides those selected.'),
    target: z
      .strictObject({
        group: z.string().optional().describe('API group; "" is the core group.'),
        kind: z.string().optional().describe('Kind.'),
        namespace: z.string().optional().describe('Namespace on the target.'),
        name: z.string().optional().describe('Name.'),
      })
      .describe('The manifests that it changes: those that match every field given.'),
    patch: anyObject.optional().describe('Merged into the manifest. Named lists merge by name; null removes a field.'),
    jsonPatch: z.array(jsonPatchOperation).optional().describe('RFC 6902 operations on the manifest.'),
    omit: z.literal(true).optional().describe('Leave the manifest out.'),
  })
  .meta(rules(exactlyOneOf('patch', 'jsonPatch', 'omit')));

export const dependency = z
  .strictObject({
    bundle: shortName.optional().describe('A Bundle of this namespace that must be Ready on the same cluster.'),
    object: objectRef.optional().describe('An object on the target that must be healthy.'),
    ready: expression.optional().describe("CEL over self, the object, to use in place of the object's health."),
  })
  .meta(rules(exactlyOneOf('bundle', 'object'), ['!has(self.ready) || has(self.object)', 'ready needs object']));

export const healthCheck = z.strictObject({
  group: z.string().optional().describe('API group of the kind; absent is the core group.'),
  kind: z.string().min(1).describe('The kind to judge.'),
  healthy: expression.describe('CEL over self: true when the object is healthy.'),
  failed: expression.optional().describe('CEL over self: true when the object has failed.'),
});

export const policy = z.strictObject({
  update: z.enum(['Apply', 'CreateOnly']).optional().describe('Whether an object that exists is kept up to date.'),
  recreate: z
    .enum(['Never', 'IfImmutable'])
    .optional()
    .describe('Whether an object is deleted and created again when an immutable field changes.'),
  prune: z.enum(['IfCreated', 'All', 'None']).optional().describe('Which objects are deleted once no longer wanted.'),
  takeOver: z
    .enum(['IfNoConflict', 'Always', 'Never'])
    .optional()
    .describe('Whether an object that someone else made is adopted.'),
  onBlocked: z
    .enum(['Keep', 'Withdraw'])
    .optional()
    .describe('What becomes of an object whose dependency is unmet or whose template fails.'),
  maxPrune: z
    .union([z.int().min(0), z.string().regex(/^(100|[1-9]?[0-9])%$/)])
    .optional()
    .describe('How many objects a cluster may lose without approval, as a number or percentage; by default 25%.'),
});

export const stage = z.strictObject({
  name: shortName.describe('The name that approvals and status use.'),
  clusterSelector: labelSelector.describe('Its clusters. A cluster belongs to the first stage that matches it.'),
  soak: z
    .string()
    .max(32)
    .regex(/^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$/)
    .optional()
    .describe('How long its clusters must stay available before the next stage starts, such as 10m.'),
  approval: z.boolean().optional().describe('Wait for `kubeferry approve` before this stage starts.'),
  optional: z.boolean().optional().describe('Skip the stage while it has no cluster. Otherwise it holds the rollout.'),
});

const rollout = z.strictObject({
  maxUnavailable: z
    .union([z.int().min(1), z.string().regex(/^(100|[1-9][0-9]?)%$/)])
    .optional()
    .describe('How many clusters may be updating or unavailable at once, as a number or percentage; by default 25%.'),
  stages: z
    .array(stage)
    .max(32)
    .optional()
    .meta(keyedBy('name'))
    .describe('Groups of clusters that take a new revision in order. Clusters in no stage come last.'),
});

export const approval = z.strictObject({
  stage: shortName.describe('The stage that may start.'),
  revision: z.int().min(1).describe('The one revision that it may start for.'),
  ...signature,
});

export const pruneApproval = z.strictObject({
  revision: z.int().min(1).describe("The Bundle's latest revision before the drop. A later drop is not covered."),
  objects: z
    .array(z.string().max(1024))
    .max(LIMITS.objects)
    .optional()
    .describe('Dropped manifests, each as KIND.GROUP/NAMESPACE/NAME or as a digest of that.'),
  drops: z
    .array(z.string().max(64))
    .max(LIMITS.objects)
    .optional()
    .describe('Drops on single clusters, each by the id that status gives it.'),
});

export const excusedObject = z.strictObject({
  kind: z.string().max(63).describe("The object's kind."),
  namespace: z.string().max(63).optional().describe("The object's namespace."),
  name: z.string().max(1024).describe("The object's name."),
});

export const promotion = z.strictObject({
  revision: z.int().min(1).describe('The one revision that it holds for.'),
  at: z.string().max(64).describe('When it was made.'),
  by: author,
  enters: shortName.optional().describe('A stage that starts without its approval.'),
  passes: z.array(shortName).max(32).optional().describe('Stages that count as passed.'),
  clusters: z.array(shortName).max(1000).optional().describe('Clusters that the rollout no longer waits for.'),
  excused: z.array(excusedObject).max(500).optional().describe('Objects that need not be healthy.'),
  rotation: z
    .strictObject({
      at: z.string().max(64).describe('The last rotation that it holds for.'),
      clusters: z.array(shortName).max(1000).describe('Clusters that the rotation no longer waits for.'),
    })
    .optional()
    .describe('Lets a rotation of secret inputs go on.'),
});

export const rollback = z.strictObject({
  to: z.int().min(1).describe('The revision that was pinned.'),
  from: z.int().min(1).describe('The latest revision then. The revisions after `to`, up to this one, are rolled back.'),
  at: z.string().max(64).describe('When it was made.'),
  by: author,
  contents: z.array(z.string().max(64)).max(64).optional().describe('Digests of content that is not delivered again.'),
});

export const bundleSpec = z.strictObject({
  sources: z.array(source).max(256).optional().describe('Where the manifests come from.'),
  inputs: z.array(input).max(64).optional().meta(keyedBy('name')).describe('Values for templates.'),
  targets: targets.optional().describe('The clusters and namespaces to deliver to.'),
  overrides: z.array(override).max(256).optional().describe('Changes to manifests on some clusters, in order.'),
  dependsOn: z.array(dependency).max(64).optional().describe('What must be ready on a cluster before any manifest.'),
  healthChecks: z
    .array(healthCheck)
    .max(64)
    .optional()
    .describe('Health rules by kind, in place of the built-in ones.'),
  mode: z
    .enum(['Enforce', 'Report'])
    .optional()
    .describe('Report writes nothing to targets and lists the differences; by default Enforce.'),
  policy: policy.optional().describe("Defaults for every manifest. A manifest's own annotation wins."),
  rollout: rollout.optional().describe('How a new revision moves through the fleet.'),
  approvals: z.array(approval).max(64).optional().describe('Stages that have been approved; set by `approve`.'),
  pruneApprovals: z
    .array(pruneApproval.extend(signature))
    .max(64)
    .optional()
    .describe('Large drops that may be pruned; set by `push --allow-prune` and `approve --prune`.'),
  promotions: z.array(promotion).max(64).optional().describe('Gates that were passed by hand; set by `promote`.'),
  revision: z.int().min(1).optional().describe('Deliver this revision; set by `rollback`, cleared by new content.'),
  rollbacks: z.array(rollback).max(64).optional().describe('What has been rolled back, oldest first; set with a pin.'),
  suspend: z.boolean().optional().describe('Stop all writes to targets.'),
  suspendedClusters: z.array(shortName).max(1000).optional().describe('Stop all writes to these clusters.'),
  suspensions,
});
