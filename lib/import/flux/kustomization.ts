import type { BundleSpec, HealthCheck, Override } from '../../api/types.ts';
import { groupOf, type KubeObject } from '../../kube/objects.ts';
import { type App, type Source, unlessEmpty } from '../app.ts';
import { appended, type Checkout } from '../checkout.ts';
import type { Fields } from '../fields.ts';
import { difference, FROZEN, metadataOverrides, patchOverrides } from '../overrides.ts';
import { FLUX_NAMESPACE, type FluxReading, isOfFlux } from './cluster.ts';
import { sourceAt } from './sources.ts';
import { Variables } from './variables.ts';

const FLUX_GROUPS = ['helm', 'kustomize', 'source'].map((name) => `${name}.toolkit.fluxcd.io`);
/** The fields that no override can express without the files. */
const NEED_FILES = ['components', 'images', 'namePrefix', 'nameSuffix'];

export interface ConvertedKustomization {
  /** Undefined if it holds nothing but Flux's own objects. */
  readonly app?: App;
  /** What it builds, if its files are there. */
  readonly objects: readonly KubeObject[];
}

/** Whether the object is Flux's configuration or a part of Flux itself, which no Bundle delivers. */
function staysWithFlux(object: KubeObject): boolean {
  return isOfFlux(object) || object.metadata.labels?.['app.kubernetes.io/part-of'] === 'flux';
}

function omissions(objects: readonly KubeObject[]): Override[] {
  const groups = new Set(objects.filter(isOfFlux).map(({ apiVersion }) => groupOf(apiVersion)));
  const parts = objects.filter((object) => staysWithFlux(object) && !isOfFlux(object));
  return [
    ...[...groups].sort().map((group) => ({ group })),
    ...parts.map(({ kind, metadata }) => ({ kind, name: metadata.name })),
  ].map((target) => ({ target, omit: true }));
}

function decryption(reading: FluxReading): Source['decrypt'] {
  if (!reading.spec.text('decryption.provider')) return undefined;
  const name = reading.spec.text('decryption.secretRef.name');
  if (name) return { secretRef: reading.copy('Secret', reading.namespace, name) };
  reading.spec.at('decryption').note('it names no Secret, so AWS KMS is asked: for age keys, set decrypt.secretRef');
  return { kms: true };
}

/** Flux's expressions read `status` and its neighbours as variables, and ours read them from `self`. */
function healthChecks(spec: Fields): HealthCheck[] {
  const overSelf = (text: string): string =>
    text.replace(
      /("[^"]*"|'[^']*')|(?<![\w.?])(status|spec|metadata|data|kind|apiVersion)\b/g,
      (_, quoted, name) => quoted ?? `self.${name}`,
    );
  return spec.list('healthCheckExprs').map((check) => {
    const [current, failed, busy] = [check.required('current'), check.text('failed'), check.text('inProgress')];
    const unlessBusy = (text: string): string => overSelf(busy ? `!(${busy}) && (${text})` : text);
    const group = groupOf(check.required('apiVersion')) || undefined;
    return { group, kind: check.required('kind'), healthy: unlessBusy(current), failed: failed && unlessBusy(failed) };
  });
}

function policyOf(spec: Fields): BundleSpec['policy'] {
  const keeps = !spec.flag('prune');
  if (spec.text('deletionPolicy') === 'Orphan' && !keeps)
    spec.at('deletionPolicy').note('deleting the Bundle prunes its objects, unless by kubeferry delete --orphan');
  return unlessEmpty({ prune: keeps ? 'None' : undefined, recreate: spec.flag('force') ? 'IfImmutable' : undefined });
}

interface Content {
  readonly objects: readonly KubeObject[];
  readonly overrides: readonly Override[];
  readonly added: readonly KubeObject[];
  readonly variables: Variables;
  readonly isEmpty: boolean;
}

/** `held` is what a live Kustomization's inventory lists, without content. */
function withoutFiles(reading: FluxReading, held: readonly KubeObject[] | undefined, common: Override[]): Content {
  const { spec } = reading;
  const variables = new Variables(reading, undefined);
  if (held?.every(isOfFlux)) return { objects: [], overrides: [], added: [], variables, isEmpty: true };
  const field = NEED_FILES.map((key) => spec.at(key)).find((one) => one.exists);
  field?.refuse(
    'it can be carried over only with the files: import from a checkout, or move it into the kustomization',
  );
  const patches = spec
    .list('patches')
    .flatMap(
      (item) =>
        patchOverrides(item) ??
        item.refuse('its target can be carried over only with the files: import from a checkout'),
    );
  const filled = [...patches, ...common].map(
    (override) =>
      variables.fill({ apiVersion: 'v1', kind: 'Patch', metadata: { name: 'patch' }, override }).override as Override,
  );
  if (spec.text('targetNamespace'))
    spec.at('targetNamespace').note('a manifest that names another namespace now keeps it: check with kubeferry diff');
  if (!held)
    spec
      .at('path')
      .note(
        'its files were not read, so any HelmRelease or Kustomization in them is left out: import that repository too',
      );
  const omitted: Override[] = held ? omissions(held) : FLUX_GROUPS.map((group) => ({ target: { group }, omit: true }));
  return { objects: [], overrides: [...omitted, ...filled], added: [], variables, isEmpty: false };
}

async function withFiles(reading: FluxReading, checkout: Checkout, path: string, common: Override[]): Promise<Content> {
  const { spec } = reading;
  const namespace = spec.text('targetNamespace');
  const translated = spec.list('patches').flatMap((item) => patchOverrides(item) ?? []);
  const edits = unlessEmpty({
    namespace,
    ...Object.fromEntries([...NEED_FILES, 'patches'].map((key) => [key, spec.take(key)])),
  });
  const built = await checkout.build(path, edits && ((fields) => appended(fields, edits)));
  // A Kustomization may build the ConfigMap that it reads.
  reading.cluster.add(built.filter(({ kind }) => kind === 'ConfigMap' || kind === 'Secret'));
  const variables = new Variables(reading, built);
  const objects = built.map((object) => variables.fill(object));
  const own = objects.filter((object) => !staysWithFlux(object));
  const hasRemoteBases = checkout.hasRemoteBases(path);
  if (hasRemoteBases)
    spec.at('path').note("its remote bases were not read: check that they hold none of Flux's objects");
  const isEmpty = own.length === 0 && !hasRemoteBases;
  if (!edits || isEmpty) return { objects, overrides: [...omissions(built), ...common], added: [], variables, isEmpty };
  const plain = await checkout.build(path);
  const delivered = plain.filter((object) => !staysWithFlux(object)).map((object) => variables.fill(object));
  const { overrides, added, isFrozen } = difference(delivered, own, translated, namespace);
  if (isFrozen)
    spec
      .at(NEED_FILES.find((key) => spec.at(key).exists) ?? (translated.length > 0 ? 'patches' : 'targetNamespace'))
      .note(FROZEN);
  if (added.some(({ kind }) => kind === 'Secret'))
    spec.at('components').refuse('it adds or renames a Secret, which is not printed: move that into the kustomization');
  const unseen = hasRemoteBases ? translated.filter((override) => !overrides.includes(override)) : [];
  return { objects, overrides: [...omissions(plain), ...overrides, ...unseen, ...common], added, variables, isEmpty };
}

/** The path in the checkout that a Kustomization builds, if it is there. */
export function localPath(reading: FluxReading, { git, oci }: Source, checkout: Checkout): string | undefined {
  const path = (git ?? oci)?.path ?? '';
  const isBootstrap = reading.spec.text('sourceRef.name') === FLUX_NAMESPACE;
  // Any folder has a root, so that alone does not show that these are the repository's files.
  const isHere = isBootstrap && (path !== '' || checkout.url) ? checkout.has(path) : checkout.holds(git?.url, path);
  return isHere ? path : undefined;
}

export function kustomizationSource(reading: FluxReading): Source {
  return sourceAt(reading, reading.spec.at('sourceRef'), reading.spec.text('path'));
}

export async function convertKustomization(
  reading: FluxReading,
  checkout: Checkout | undefined,
  held?: readonly KubeObject[],
): Promise<ConvertedKustomization> {
  const { spec, object } = reading;
  const source = kustomizationSource(reading);
  const path = checkout && localPath(reading, source, checkout);
  const common = metadataOverrides(spec.map('commonMetadata.labels'), spec.map('commonMetadata.annotations'));
  const content =
    checkout && path !== undefined
      ? await withFiles(reading, checkout, path, common)
      : withoutFiles(reading, held, common);
  const { objects, overrides, added, variables } = content;
  if (content.isEmpty) return { objects };
  const namespace = spec.text('targetNamespace');
  const converted = {
    sources: [
      { ...source, decrypt: decryption(reading), substitute: unlessEmpty(variables.substitute) },
      ...(added.length > 0 ? [{ manifests: [...added] }] : []),
    ],
    targets: { namespace },
    overrides: unlessEmpty([...overrides]),
    policy: policyOf(spec),
    healthChecks: unlessEmpty(healthChecks(spec)),
  };
  const { name } = object.metadata;
  return {
    objects,
    app: reading.app(converted, [name, `${name}-manifests`, `${namespace ?? reading.namespace}-${name}-manifests`]),
  };
}
