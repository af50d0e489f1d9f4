import type { z } from 'zod';
import type { Metadata } from '../kube/objects.ts';
import type * as spec from './bundle-spec.ts';
import type * as helm from './helm-spec.ts';
import type * as origin from './origin-spec.ts';
import type { suspension } from './record-spec.ts';
import type * as schema from './schema.ts';
import type * as status from './status.ts';

export type BundleSpec = z.infer<typeof spec.bundleSpec>;
export type HubObjects = z.infer<typeof spec.hubObjects>;
export type HelmSpec = z.infer<typeof helm.helm>;
export type DeliveryRendering = z.infer<typeof helm.deliveryRendering>;
export type Override = z.infer<typeof spec.override>;
export type Dependency = z.infer<typeof spec.dependency>;
export type HealthCheck = z.infer<typeof spec.healthCheck>;
export type BundlePolicy = z.infer<typeof spec.policy>;
export type Stage = z.infer<typeof spec.stage>;
export type Approval = z.infer<typeof spec.approval>;
export type PruneApproval = z.infer<typeof spec.pruneApproval>;
export type ExcusedObject = z.infer<typeof spec.excusedObject>;
export type Promotion = z.infer<typeof spec.promotion>;
export type Rollback = z.infer<typeof spec.rollback>;
export type GitOrigin = z.infer<typeof origin.gitOrigin>;
export type OciOrigin = z.infer<typeof origin.ociOrigin>;
export type ChartOrigin = z.infer<typeof origin.chartOrigin>;
export type Decrypt = z.infer<typeof origin.decrypt>;
export type OriginStatus = z.infer<typeof origin.originStatus>;
export type TenantSpec = z.infer<typeof origin.tenantSpec>;
export type Suspension = z.infer<typeof suspension>;
export type ImageUse = z.infer<typeof status.imageUse>;
export type EksCluster = z.infer<typeof schema.eksCluster>;
export type TargetClusterSpec = z.infer<typeof schema.targetClusterSpec>;
export type DeliverySpec = z.infer<typeof schema.deliverySpec>;
export type DeliveryRotation = z.infer<typeof schema.deliveryRotation>;
export type RotationStatus = z.infer<typeof status.rotationStatus>;
export type Finding = z.infer<typeof status.finding>;
export type Retry = z.infer<typeof status.retry>;
export type SourceRead = z.infer<typeof status.sourceRead>;
export type RolloutStatus = z.infer<typeof status.rolloutStatus>;
export type BundleDependency = z.infer<typeof status.bundleDependency>;
export type BundleStatus = z.infer<typeof status.bundleStatus>;
export type DeliveryStatus = z.infer<typeof status.deliveryStatus>;

type CustomResource<Kind extends string, Spec, Status> = {
  apiVersion: string;
  kind: Kind;
  metadata: Metadata;
  spec: Spec;
  status?: Status;
};

export type Bundle = CustomResource<'Bundle', BundleSpec, BundleStatus>;
export type Delivery = CustomResource<'Delivery', DeliverySpec, DeliveryStatus>;
export type Tenant = CustomResource<'Tenant', TenantSpec, never>;
export type TargetCluster = CustomResource<
  'TargetCluster',
  TargetClusterSpec,
  z.infer<typeof schema.targetClusterStatus>
>;
