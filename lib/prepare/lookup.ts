// Answers a chart's `lookup` calls from a cluster.
import { bundleId } from '../api/names.ts';
import { isRecord, type JsonObject } from '../base/json.ts';
import type { Target } from '../engine/pass/target.ts';
import { type Lookup, type LookupAnswer, type LookupReader, lookupKey } from '../helm/settings.ts';
import { parseOwner } from '../inventory/marks.ts';
import { hasCode, isGone, isKubeError, isNotServed } from '../kube/errors.ts';
import type { KubeObject } from '../kube/objects.ts';
import { isPathSegment, pathOf } from '../kube/paths.ts';
import { SourceError } from '../manifests/manifest.ts';
import { secretValuesOf } from '../redact/redact.ts';
import type { TreePlan } from './plan.ts';

const isOfSecrets = ({ apiVersion, plural }: Lookup): boolean => apiVersion === 'v1' && plural === 'secrets';

function describe({ kind, namespace, name }: Lookup): string {
  return `lookup of ${kind} ${JSON.stringify([namespace, name ?? '*'].filter(Boolean).join('/'))}`;
}

function objectsIn(body: JsonObject | null): KubeObject[] {
  return (Array.isArray(body?.items) ? body.items : [body]).filter((item) => isRecord(item?.metadata));
}

/**
 * Reads as the Bundle's own identity (rule 11). Only "not found" is absence: any other failure throws SourceError.
 *
 * A chart may ask whether an object is its release's, and leave out one that is not. Delivered objects lack Helm's
 * annotations, so that Helm cannot take them for its own, and so the answer gets them here.
 */
export function lookupReader({ key, tenantClient }: Target, { request, lookupSecretsIn = [] }: TreePlan): LookupReader {
  const { releaseName = '', namespace: releaseNamespace = '' } = request.helm ?? {};
  const release = { 'meta.helm.sh/release-name': releaseName, 'meta.helm.sh/release-namespace': releaseNamespace };
  return async (lookup) => {
    const { namespace, name } = lookup;
    if (isOfSecrets(lookup) && ![releaseNamespace, ...lookupSecretsIn].includes(namespace ?? '*'))
      throw new SourceError(
        `${describe(lookup)}: a chart reads Secrets only in its own namespace and in those of helm.lookupSecretsIn`,
      );
    if ([namespace, name].some((part) => part !== undefined && !isPathSegment(part))) return null;
    const body = await tenantClient.request<JsonObject>('GET', pathOf(lookup)).catch((error: unknown) => {
      if (name === undefined ? isNotServed(error) : isGone(error, name) || isNotServed(error)) return null;
      if (!isKubeError(error)) throw error;
      const remedy = hasCode(error, 403) ? "; give the Bundle's identity the right to read it" : '';
      throw new SourceError(`${describe(lookup)} failed: ${error.message}${remedy}`);
    });
    for (const { metadata } of objectsIn(body)) {
      const owner = parseOwner(metadata);
      if (owner && bundleId(owner) === bundleId(key))
        Object.assign(metadata, { annotations: { ...release, ...metadata.annotations } });
    }
    return body;
  };
}

/** What the answers say, without what changes at every write, and in an order that does not depend on timing. */
export function essenceOf(answers: readonly LookupAnswer[]): JsonObject {
  const essence = ({ metadata: { resourceVersion, managedFields, ...metadata }, ...rest }: KubeObject): JsonObject => ({
    ...rest,
    metadata,
  });
  return Object.fromEntries(answers.map(({ lookup, body }) => [lookupKey(lookup), objectsIn(body).map(essence)]));
}

/** The Secrets that the answers hold, each as its values. */
export function secretsIn(answers: readonly LookupAnswer[]): string[][] {
  return answers
    .filter(({ lookup }) => isOfSecrets(lookup))
    .flatMap(({ body }) => objectsIn(body))
    .map((secret) => secretValuesOf({ ...secret, apiVersion: 'v1', kind: 'Secret' }));
}
