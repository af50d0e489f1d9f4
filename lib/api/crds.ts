import { z } from 'zod';
import { isRecord, type JsonObject } from '../base/json.ts';
import type { KubeObject } from '../kube/objects.ts';
import { rules } from './fields.ts';
import { GROUP } from './names.ts';
import { NOTIFIERS } from './notifier.ts';
import { BUNDLES, DELIVERIES, TARGET_CLUSTERS, TENANTS } from './resources.ts';
import { SCHEMAS } from './schema.ts';

type CrdKind = keyof typeof SCHEMAS;

interface PrinterColumn {
  readonly name: string;
  readonly type: string;
  readonly jsonPath: string;
  readonly priority?: number;
}

interface KindDefinition {
  readonly plural: string;
  readonly shortName: string;
  readonly scope: 'Namespaced' | 'Cluster';
  readonly description: string;
  readonly columns: readonly PrinterColumn[];
}

function conditionColumn(name: string, type: string, field = 'status', priority?: number): PrinterColumn {
  return { name, type: 'string', jsonPath: `.status.conditions[?(@.type=="${type}")].${field}`, priority };
}

const READINESS_COLUMNS: readonly PrinterColumn[] = [
  { name: 'Revision', type: 'integer', jsonPath: '.status.revision' },
  conditionColumn('Applied', 'Applied'),
  conditionColumn('Ready', 'Ready'),
  conditionColumn('Reason', 'Ready', 'reason'),
  conditionColumn('Message', 'Ready', 'message', 1),
];

const KINDS: Readonly<Record<CrdKind, KindDefinition>> = {
  Bundle: {
    plural: BUNDLES.plural,
    shortName: 'bdl',
    scope: 'Namespaced',
    description: 'A Bundle says what to deliver, to which clusters, and how.',
    columns: [{ name: 'Clusters', type: 'integer', jsonPath: '.status.clusters.selected' }, ...READINESS_COLUMNS],
  },
  Delivery: {
    plural: DELIVERIES.plural,
    shortName: 'dlv',
    scope: 'Namespaced',
    description:
      'A Delivery is one Bundle on one cluster. kubeferry writes it; deleting it changes nothing on the cluster.',
    columns: [
      { name: 'Bundle', type: 'string', jsonPath: '.spec.bundle', priority: 1 },
      { name: 'Cluster', type: 'string', jsonPath: '.spec.cluster' },
      ...READINESS_COLUMNS,
    ],
  },
  Notifier: {
    plural: NOTIFIERS.plural,
    shortName: 'ntf',
    scope: 'Namespaced',
    description: "A Notifier sends a message for each change of a Bundle's state.",
    columns: [
      conditionColumn('Ready', 'Ready'),
      conditionColumn('Reason', 'Ready', 'reason'),
      { name: 'Sent', type: 'date', jsonPath: '.status.lastSentAt' },
      conditionColumn('Message', 'Ready', 'message', 1),
    ],
  },
  TargetCluster: {
    plural: TARGET_CLUSTERS.plural,
    shortName: 'tc',
    scope: 'Cluster',
    description: 'A TargetCluster is a cluster that Bundles can be delivered to, and the way to reach it.',
    columns: [
      conditionColumn('Reachable', 'Reachable'),
      conditionColumn('Reason', 'Reachable', 'reason'),
      conditionColumn('Message', 'Reachable', 'message', 1),
    ],
  },
  Tenant: {
    plural: TENANTS.plural,
    shortName: 'tnt',
    scope: 'Cluster',
    description: 'A Tenant lists what may be reached on behalf of the namespace of the same name.',
    columns: [{ name: 'URLs', type: 'string', jsonPath: '.spec.allowedUrls' }],
  },
};

/**
 * For fields that only kubeferry writes. managedFields then has no entry for each nested field, which saves 1 KB on a
 * Delivery.
 */
const ATOMIC = { 'x-kubernetes-map-type': 'atomic' };

function mapValues(record: JsonObject, change: (value: JsonObject) => JsonObject): JsonObject {
  return Object.fromEntries(Object.entries(record).map(([key, value]) => [key, change(value as JsonObject)]));
}

/** Rewrites JSON Schema into the structural subset that a CRD takes. */
function toStructuralSchema(schema: JsonObject): JsonObject {
  const { $schema, propertyNames, additionalProperties, properties, items, anyOf, const: constant, ...rest } = schema;
  if (rest.minimum === Number.MIN_SAFE_INTEGER) delete rest.minimum;
  if (rest.maximum === Number.MAX_SAFE_INTEGER) delete rest.maximum;
  if (constant !== undefined) rest.enum = [constant];
  if (Array.isArray(anyOf)) {
    const [{ minimum }, { pattern }] = anyOf;
    return { ...rest, minimum, pattern, 'x-kubernetes-int-or-string': true };
  }
  if (isRecord(properties)) return { ...rest, properties: mapValues(properties, toStructuralSchema) };
  if (isRecord(items)) return { ...rest, items: toStructuralSchema(items) };
  if (isRecord(additionalProperties) && additionalProperties.type) return { ...rest, additionalProperties };
  const isOpen = rest.type === undefined || rest.type === 'object';
  return isOpen ? { ...rest, 'x-kubernetes-preserve-unknown-fields': true } : rest;
}

function crdOf(kind: CrdKind): KubeObject {
  const { plural, shortName, scope, description, columns } = KINDS[kind];
  const { spec, status } = SCHEMAS[kind];
  const defaultStatus = kind === 'TargetCluster' ? undefined : { observedGeneration: -1 };
  const specMapType = kind === 'Delivery' && ATOMIC;
  const openAPIV3Schema = {
    type: 'object',
    description,
    required: ['spec'],
    properties: {
      apiVersion: { type: 'string' },
      kind: { type: 'string' },
      metadata: { type: 'object' },
      spec: { ...toStructuralSchema(z.toJSONSchema(spec)), ...specMapType, description: 'What is wanted.' },
      ...(status && {
        status: {
          ...toStructuralSchema(z.toJSONSchema(status)),
          ...ATOMIC,
          description: 'What was last observed.',
          default: defaultStatus,
        },
      }),
    },
    ...rules(['size(self.metadata.name) <= 63', 'a name is at most 63 characters']),
  };
  const additionalPrinterColumns = [...columns, { name: 'Age', type: 'date', jsonPath: '.metadata.creationTimestamp' }];
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${GROUP}` },
    spec: {
      group: GROUP,
      scope,
      names: { kind, plural, singular: kind.toLowerCase(), shortNames: [shortName], categories: ['kubeferry'] },
      versions: [
        {
          name: 'v1alpha1',
          served: true,
          storage: true,
          ...(status && { subresources: { status: {} } }),
          additionalPrinterColumns,
          schema: { openAPIV3Schema },
        },
      ],
    },
  };
}

export function crds(): KubeObject[] {
  return (Object.keys(KINDS) as CrdKind[]).map(crdOf);
}
