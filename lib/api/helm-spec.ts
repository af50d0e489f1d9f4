import { z } from 'zod';
import { anyObject, exactlyOneOf, namespaceName, objectName, rules } from './fields.ts';
import { gitOrigin, ociOrigin } from './origin-spec.ts';

const valuesRef = z.strictObject({
  name: objectName.describe("Its name, in the Bundle's namespace."),
  key: z.string().min(1).max(253).optional().describe('The key that holds the values; by default values.yaml.'),
});

const valuesFrom = z
  .strictObject({
    secretRef: valuesRef.optional().describe('A Secret. Its values never appear in status, logs or a diff.'),
    configMapRef: valuesRef.optional().describe('A ConfigMap.'),
    git: gitOrigin.optional().describe('A file in a git repository.'),
    oci: ociOrigin.optional().describe('A file in an OCI artifact.'),
    optional: z.boolean().optional().describe('Go on if the object, key or file does not exist.'),
  })
  .meta(rules(exactlyOneOf('secretRef', 'configMapRef', 'git', 'oci')));

export const helm = z.strictObject({
  releaseName: z.string().min(1).max(256).optional().describe("By default the Bundle's name. It may hold templates."),
  valuesFiles: z
    .array(z.string().min(1).max(1024))
    .max(32)
    .optional()
    .describe('Files inside the chart, in order. Their paths may hold templates.'),
  valuesFrom: z.array(valuesFrom).max(16).optional().describe('More values, in order. They win over valuesFiles.'),
  values: anyObject.optional().describe('Values that win over all others. Templates are filled in before Helm runs.'),
  crds: z
    .enum(['Create', 'Apply', 'Skip'])
    .optional()
    .describe("What becomes of the chart's crds/ folder; by default Create, which like Helm never updates a CRD."),
  lookupSecretsIn: z
    .array(namespaceName)
    .max(64)
    .optional()
    .describe('Namespaces in which lookup may read Secrets, besides the target namespace.'),
});

export const substitute = z.record(z.string(), z.string());

export const archive = z.strictObject({
  secretNames: z.array(objectName).min(1).max(128).describe('Secrets whose key `blob` holds a .tgz, in slices.'),
  chart: z.string().max(256).optional().describe("The chart's name, for the history."),
  version: z.string().max(256).optional().describe("The chart's version, for the history."),
});

export const deliveryRendering = z.strictObject({
  request: z.string().describe('A salted digest of what it was rendered from.'),
  ids: z.array(z.string()).describe('The stored rendering of each chart, kustomization or folder.'),
  names: z.string().describe('A salted digest of the names of its objects.'),
});
