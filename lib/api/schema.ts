import { z } from 'zod';
import { bundleSpec, excusedObject } from './bundle-spec.ts';
import { conditionsField, exactlyOneOf, keyedBy, namespaceName, objectName, rules, shortName } from './fields.ts';
import { deliveryRendering } from './helm-spec.ts';
import { notifierSpec, notifierStatus } from './notifier-spec.ts';
import { tenantSpec } from './origin-spec.ts';
import { suspensions } from './record-spec.ts';
import { bundleStatus, deliveryStatus } from './status.ts';

export const eksCluster = z.strictObject({
  name: z.string().min(1).max(100).describe("The EKS cluster's name."),
  region: z
    .string()
    .max(32)
    .regex(/^[a-z]+(-[a-z]+)+-[0-9]+$/)
    .describe('Its AWS region.'),
  roleArn: z.string().max(2048).optional().describe('An IAM role to assume, for a cluster in another account.'),
});

export const targetClusterSpec = z
  .strictObject({
    eks: eksCluster.optional().describe('Reach an EKS cluster through IAM, with no stored secret.'),
    hub: z.literal(true).optional().describe('The target is the hub itself.'),
    kubeconfigSecretRef: z
      .strictObject({
        namespace: namespaceName.optional().describe("The Secret's namespace; by default kubeferry."),
        name: objectName.describe("The Secret's name."),
        key: z.string().min(1).optional().describe('The key that holds the kubeconfig; by default "value".'),
      })
      .optional()
      .describe('A kubeconfig on the hub. It may not run programs or read files.'),
    stateNamespace: namespaceName
      .optional()
      .describe('The namespace on the target that holds the inventories; by default kubeferry-state.'),
    tenants: z
      .array(
        z.strictObject({
          namespace: namespaceName.describe('The namespace on the hub whose Bundles may deliver here.'),
          impersonate: z
            .string()
            .max(512)
            .regex(/^[!-~]+$/)
            .describe('The user that their objects are read and written as.'),
        }),
      )
      .max(1000)
      .optional()
      .meta(keyedBy('namespace'))
      .describe('Who may deliver here besides the admin namespace; by default nobody.'),
    suspend: z.boolean().optional().describe("Stop every Bundle's writes to the cluster."),
    suspensions,
  })
  .meta(rules(exactlyOneOf('eks', 'hub', 'kubeconfigSecretRef')));

export const targetClusterStatus = z.strictObject({
  conditions: conditionsField().optional().describe('Reachable, as the functions see it.'),
});

export const deliveryRotation = z.strictObject({
  at: z.string().describe('When the values were stored, which names the rotation.'),
  awaits: z
    .enum(['Proven', 'Applied', 'Pass'])
    .optional()
    .describe('What the cluster must report before it stops counting against the budget: as much as it had before.'),
  isCarriedOver: z.boolean().optional().describe('The cluster was ill with these values on its previous revision.'),
});

export const deliverySpec = z.strictObject({
  bundle: shortName.describe('The Bundle.'),
  bundleUid: z.string().describe("The Bundle's uid. A Delivery of an earlier Bundle of that name does nothing."),
  cluster: shortName.describe('The TargetCluster.'),
  clusterUid: z.string().describe("The TargetCluster's uid."),
  clusterDigest: z.string().describe("A digest of the cluster's labels, annotations and spec."),
  revision: z.int().describe('The revision to deliver.'),
  digest: z.string().describe("The revision's digest, or if it has secret inputs, random text that stands for it."),
  history: z.string().describe('The history that the revision belongs to.'),
  latest: z.int().describe("The hub's highest revision when this one was handed out."),
  rotation: deliveryRotation.optional().describe("The values of secret inputs that replace the revision's own."),
  rendering: deliveryRendering.optional().describe("What the revision's charts and folders give for this cluster."),
  needs: z.array(shortName).optional().describe('The Bundles that the revision depends on.'),
  pruneDeselected: z.boolean().optional().describe('Prune the copies in a namespace that stops matching.'),
  pruneApprovals: z.string().optional().describe("A digest of the Bundle's pruneApprovals."),
  excused: z.array(excusedObject).optional().describe('Objects that need not be healthy, by a promotion.'),
  awaitsTurn: z
    .boolean()
    .optional()
    .describe('Start only if that changes no existing object and replaces no other revision.'),
  report: z
    .strictObject({
      enforced: z.int().optional().describe('The revision that was enforced before, if any.'),
      rotatedAt: z.string().optional().describe('The rotation that it had.'),
    })
    .optional()
    .describe('Write nothing to the target; list the differences.'),
  suspend: z.boolean().optional().describe('Leave the target alone.'),
  remove: z
    .enum(['Prune', 'Orphan'])
    .optional()
    .describe('Take the Bundle off the cluster, with or without its objects.'),
  dependents: z
    .strictObject({
      staying: z.array(shortName).describe('Those that nobody has asked to remove.'),
      leaving: z.array(shortName).describe('Those that are being removed too.'),
    })
    .optional()
    .describe('The Bundle is to be pruned from the cluster once these Bundles, which depend on it, have gone.'),
  sync: z.string().optional().describe("The Bundle's last request for a fresh pass."),
  force: z.string().optional().describe('When overwriting a target that is ahead of the hub was last allowed.'),
});

/** The one source of the types, the validation and the CRDs. */
export const SCHEMAS = {
  Bundle: { spec: bundleSpec, status: bundleStatus },
  Delivery: { spec: deliverySpec, status: deliveryStatus },
  TargetCluster: { spec: targetClusterSpec, status: targetClusterStatus },
  Notifier: { spec: notifierSpec, status: notifierStatus },
  Tenant: { spec: tenantSpec, status: undefined },
} as const;
