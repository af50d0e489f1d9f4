// A revision's objects, as written or as one cluster is to have them, and how they are masked.

import type { BundleKey } from '../../api/names.ts';
import type { TargetCluster } from '../../api/types.ts';
import { toJson } from '../../base/json.ts';
import type { Clusters } from '../../clusters/clusters.ts';
import { maskError } from '../../engine/masking.ts';
import { renderFor } from '../../engine/pass/render-for.ts';
import { connectTarget, type Hub } from '../../engine/pass/target.ts';
import { isHubError, isKubeError, UnreachableError } from '../../kube/errors.ts';
import { type KubeObject, keyOf, nameOf, type ObjectRef, refOf } from '../../kube/objects.ts';
import { SourceError } from '../../manifests/manifest.ts';
import { type Masked, type MaskedObject, maskSecret, redact, secretValuesOf } from '../../redact/redact.ts';
import { withoutValues } from '../../redact/values.ts';
import type { Revision } from '../../revisions/history.ts';
import { readResult } from '../../revisions/render-results.ts';
import {
  isUnrendered,
  madeWithSecrets,
  type RevisionSettings,
  type Snapshot,
  secretInputValues,
} from '../../revisions/snapshot.ts';
import { unreachableCause } from '../../status/observed.ts';

export interface ContentObject {
  readonly ref: ObjectRef;
  readonly object: KubeObject;
  /** The values that must not be shown of it. */
  readonly secrets: readonly string[];
  /** A chart may have made any of its values from a secret. */
  readonly hidesValues?: boolean;
}

export interface Content {
  readonly objects: ReadonlyMap<string, ContentObject>;
  /** The manifests that do not render. */
  readonly warnings: readonly Masked[];
}

const UNRENDERED =
  'its charts and folders are rendered for each cluster, and their objects are not shown here; name a cluster with --cluster';

/** With `cluster`, it has the renderings that were made of it for that cluster, if any. */
export async function loadRevision(hub: Hub, key: BundleKey, revision: Revision, cluster?: string): Promise<Snapshot> {
  const result =
    cluster && revision.salt ? await readResult(hub.client, { ...key, cluster }, revision.number) : undefined;
  const snapshot = await hub.revisions.loadIfIntact(key, { ...revision, renderings: result?.rendering?.ids });
  if (!snapshot) throw new Error(`revision ${revision.number} is damaged`);
  return snapshot;
}

/** A hook may have the name of an ordinary object or of another hook, so objects of one name are numbered. */
function byKey(objects: readonly ContentObject[]): Content['objects'] {
  const groups = Map.groupBy(objects, ({ ref }) => keyOf(ref));
  return new Map([...groups].flatMap(([key, group]) => group.map((one, index) => [`${key} ${index}`, one] as const)));
}

/** With no override applied and no template filled in. */
export function contentAsWritten({ manifests, settings }: Snapshot): Content {
  const inputs = secretInputValues(settings);
  const objects = manifests.map(({ object }) => ({
    ref: refOf(object),
    object,
    secrets: [...inputs, ...secretValuesOf(object)],
  }));
  return { objects: byKey(objects), warnings: settings.trees ? [redact(UNRENDERED, [])] : [] };
}

/** Rendered by the code that apply uses, which reads the cluster's kinds and namespaces. Otherwise says why not. */
export async function contentOn(
  clusters: Clusters,
  key: BundleKey,
  cluster: TargetCluster,
  snapshot: Snapshot,
): Promise<Content | Masked> {
  try {
    const cause = isUnrendered(snapshot) ? 'the revision has not been rendered for it' : unreachableCause(cluster);
    if (cause !== undefined) return maskError(cause, snapshot);
    const target = await connectTarget(clusters, { ...key, cluster: cluster.metadata.name }, cluster);
    if (!target) return maskError('it does not list this tenant', snapshot);
    if (target instanceof UnreachableError) throw target;
    const { manifests, hooks } = await renderFor(target, snapshot);
    const inputs = secretInputValues(snapshot.settings);
    const hidesValues = madeWithSecrets([snapshot]);
    const objects: ContentObject[] = [];
    const warnings: Masked[] = [];
    for (const { ref, object, derived = [], error } of [...manifests, ...hooks]) {
      const secrets = [...inputs, ...derived, ...secretValuesOf(object)];
      objects.push({
        ref,
        secrets,
        hidesValues: hidesValues(ref),
        object: { ...object, metadata: { ...object.metadata, namespace: ref.namespace } },
      });
      if (error) warnings.push(redact(`${nameOf(ref)} would fail: ${error.message}`, secrets));
    }
    return { objects: byKey(objects), warnings };
  } catch (error) {
    if (isHubError(error) || !(isKubeError(error) || error instanceof SourceError)) throw error;
    return maskError(error.message, snapshot);
  }
}

export function maskedSides(
  before: ContentObject | undefined,
  after: ContentObject | undefined,
): [MaskedObject | undefined, MaskedObject | undefined] {
  const sides = [before?.object, after?.object] as const;
  const [old, next] = before?.hidesValues || after?.hidesValues ? withoutValues(...sides) : sides;
  return maskSecret(old, next, [...(before?.secrets ?? []), ...(after?.secrets ?? [])]);
}

/** A patch that may reach a Secret, and a secret input, are named without their values. */
function shownSettings({
  originals,
  secretInputs = [],
  inputs,
  overrides,
  trees,
  renderedSecrets,
  ...rest
}: RevisionSettings): object {
  const hidden = '***';
  const shownInputs = Object.entries(inputs ?? {}).map(([name, values]) => [
    name,
    secretInputs.includes(name) ? hidden : values,
  ]);
  return {
    ...rest,
    // Values often hold passwords, whether or not they came from a Secret.
    trees: trees?.map(({ files, helm, ...tree }) => ({
      ...tree,
      helm: tree.isChart && { ...helm, layers: helm.layers.length > 0 ? hidden : undefined },
    })),
    inputs: inputs && Object.fromEntries(shownInputs),
    overrides: overrides?.map((one) =>
      (one.target.kind ?? 'Secret') === 'Secret'
        ? { ...one, patch: one.patch && hidden, jsonPatch: one.jsonPatch && hidden }
        : one,
    ),
  };
}

/** All of a revision that is not a manifest, in the form of an object, so that it is masked and compared like one. */
export function settingsObject({ bundle }: BundleKey, { settings }: Snapshot): ContentObject {
  const object = {
    apiVersion: 'kubeferry.dev',
    kind: 'Settings',
    metadata: { name: bundle },
    settings: JSON.parse(toJson(shownSettings(settings))),
  };
  return { ref: refOf(object), object, secrets: secretInputValues(settings) };
}
