// Gives the objects of a chart what `helm install` adds to the output of `helm template`.
import { UPDATE_ANNOTATION } from '../api/names.ts';
import { digest, isRecord, toJson } from '../base/json.ts';
import type { KubeObject } from '../kube/objects.ts';
import { TEMPLATE_OPEN } from '../manifests/template-text.ts';
import type { RenderedManifest } from '../renderer/renderer.ts';
import type { TreePlan } from './plan.ts';

const HOOK = 'helm.sh/hook';

/** What a chart prints may come from `lookup`, so it must never be taken for a template, which could read an input. */
function escaped(value: unknown): unknown {
  if (typeof value === 'string') return value.replace(/\{\{ferry(?=\s)/g, `${TEMPLATE_OPEN} '${TEMPLATE_OPEN}' }}`);
  if (Array.isArray(value)) return value.map(escaped);
  return isRecord(value) ? Object.fromEntries(Object.entries(value).map(([key, item]) => [key, escaped(item)])) : value;
}

export function chartObjects(rendered: readonly RenderedManifest[], { crds = 'Create' }: TreePlan): RenderedManifest[] {
  const isHook = ({ manifest }: RenderedManifest): boolean =>
    manifest.object.metadata.annotations?.[HOOK] !== undefined;
  const metadataOf = (one: RenderedManifest): KubeObject['metadata'] => {
    const { metadata } = one.manifest.object;
    if (one.fromCrds)
      return crds === 'Create'
        ? { ...metadata, annotations: { [UPDATE_ANNOTATION]: 'CreateOnly', ...metadata.annotations } }
        : metadata;
    return isHook(one)
      ? metadata
      : { ...metadata, labels: { ...metadata.labels, 'app.kubernetes.io/managed-by': 'Helm' } };
  };
  return rendered
    .filter(({ fromCrds }) => !fromCrds || crds !== 'Skip')
    .map((one) => {
      const marked = { ...one.manifest.object, metadata: metadataOf(one) };
      const object = one.manifest.json.includes(TEMPLATE_OPEN) ? (escaped(marked) as KubeObject) : marked;
      const json = toJson(object);
      return { ...one, manifest: { object, json, digest: digest(json) } };
    });
}
