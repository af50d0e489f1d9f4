import type { Any } from './cluster.ts';

/** Small manifests. Without a namespace they go to the Bundle's target namespace. */
export function object(apiVersion: string, kind: string, name: string, content: Any = {}, namespace?: string): Any {
  return { apiVersion, kind, ...content, metadata: { name, ...(namespace && { namespace }), ...content.metadata } };
}

export function annotated(manifest: Any, annotations: Record<string, string>): Any {
  const own = Object.entries(annotations).map(([key, value]) => [
    key.includes('/') ? key : `kubeferry.dev/${key}`,
    value,
  ]);
  return {
    ...manifest,
    metadata: { ...manifest.metadata, annotations: { ...manifest.metadata.annotations, ...Object.fromEntries(own) } },
  };
}

export const namespace = (name: string, labels?: Record<string, string>) =>
  object('v1', 'Namespace', name, { metadata: { labels } });

export const configMap = (ns: string | undefined, name: string, data: Record<string, string> = { key: 'value' }) =>
  object('v1', 'ConfigMap', name, { data }, ns);

export const secret = (ns: string | undefined, name: string, stringData: Record<string, unknown>) =>
  object('v1', 'Secret', name, { stringData }, ns);

export function deployment(ns: string | undefined, name: string, spec: Any = {}, container: Any = {}): Any {
  const template = {
    metadata: { labels: { app: name } },
    spec: { containers: [{ name: 'main', image: 'app:1', ...container }] },
  };
  return object(
    'apps/v1',
    'Deployment',
    name,
    { spec: { replicas: 1, selector: { matchLabels: { app: name } }, template, ...spec } },
    ns,
  );
}

export function job(ns: string, name: string, image: string, spec: Any = {}): Any {
  const template = { spec: { restartPolicy: 'Never', containers: [{ name: 'main', image }] } };
  return object('batch/v1', 'Job', name, { spec: { template, ...spec } }, ns);
}

export function completedJobStatus(): Any {
  const time = '2026-01-01T00:00:00Z';
  const conditions = ['SuccessCriteriaMet', 'Complete'].map((type) => ({
    type,
    status: 'True',
    lastTransitionTime: time,
  }));
  return { startTime: time, completionTime: time, succeeded: 1, conditions };
}

const RBAC = 'rbac.authorization.k8s.io';

export const clusterRole = (name: string, content: Any = { rules: [] }) =>
  object(`${RBAC}/v1`, 'ClusterRole', name, content);

export function binding(
  ns: string | undefined,
  name: string,
  role: string,
  subjects: Any[] = [{ apiGroup: RBAC, kind: 'User', name: 'reader' }],
): Any {
  const content = { roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: role }, subjects };
  return object(`${RBAC}/v1`, ns ? 'RoleBinding' : 'ClusterRoleBinding', name, content, ns);
}

/** A namespaced kind that takes any content, unless given a schema. */
export function crd(
  group: string,
  kind: string,
  { version = 'v1', schema, plural = `${kind.toLowerCase()}s` }: Any = {},
): Any {
  const openAPIV3Schema = schema ?? { type: 'object', 'x-kubernetes-preserve-unknown-fields': true };
  const versions = [{ name: version, served: true, storage: true, schema: { openAPIV3Schema } }];
  const spec = { group, scope: 'Namespaced', names: { kind, plural }, versions };
  return object('apiextensions.k8s.io/v1', 'CustomResourceDefinition', `${plural}.${group}`, { spec });
}

/** For the spec of a Bundle that is meant to drop many of its objects, or all. */
export const ANY_DROP = { policy: { maxPrune: '100%' } };

export const bundle = (name: string, spec: Any = {}, ns = 'kubeferry') =>
  object('kubeferry.dev/v1alpha1', 'Bundle', name, { spec }, ns);

export const targetCluster = (name: string, spec: Any = {}, labels?: Record<string, string>) =>
  object('kubeferry.dev/v1alpha1', 'TargetCluster', name, { spec, metadata: { labels } });
