// Flux's source objects as the origins of a Bundle.
import { posix } from 'node:path';
import type { GitOrigin, OciOrigin } from '../../api/types.ts';
import { type Source, UNKNOWN_REPOSITORY } from '../app.ts';
import { cleanPath, isUnder } from '../checkout.ts';
import { Fields } from '../fields.ts';
import { FLUX_NAMESPACE, type FluxReading, idOf, namespaceOf } from './cluster.ts';

interface Opened {
  readonly spec: Fields;
  readonly namespace: string;
}

function access(
  reading: FluxReading,
  { spec, namespace }: Opened,
  url: string,
): Pick<GitOrigin, 'secretRef' | 'insecure'> {
  const secret = spec.text('secretRef.name') ?? spec.text('certSecretRef.name');
  return {
    secretRef: secret ? reading.copy('Secret', namespace, secret, 'credentials') : undefined,
    insecure: spec.flag('insecure') || url.startsWith('http://') || undefined,
  };
}

function verification(reading: FluxReading, { spec, namespace }: Opened): OciOrigin['verify'] {
  if (!spec.at('verify').exists) return undefined;
  const name = spec.text('verify.secretRef.name');
  if (name && spec.text('verify.provider') !== 'notation')
    return { secretRef: reading.copy('Secret', namespace, name, 'credentials') };
  spec.take('verify');
  spec.at('verify').note('signatures are NOT checked: only cosign with a public key is, by verify.secretRef');
  return undefined;
}

function urlOf(spec: Fields): string {
  const url = spec.required('url');
  if (!/^https?:\/\/[^/]*@/.test(url)) return url;
  spec.at('url').note("the login in it is left out: put it in the source's secretRef");
  return url.replace(/\/\/[^/]*@/, '//');
}

/** Of several refs Flux follows `commit`, then `name`, `semver`, `tag` and `branch`. With none it follows master. */
function gitRef(ref: Fields): Partial<GitOrigin> {
  const [commit, name, semver, tag, branch] = ['commit', 'name', 'semver', 'tag', 'branch'].map((key) => ref.text(key));
  if (commit) return { commit, branch };
  if (!name) return semver ? { semver } : tag ? { tag } : { branch: branch ?? 'master' };
  const [, type, short] =
    /^refs\/(heads|tags)\/(.+)$/.exec(name) ?? ref.at('name').refuse('only a branch or a tag can be followed');
  return type === 'tags' ? { tag: short } : { branch: short };
}

function gitSource(reading: FluxReading, opened: Opened, path: string): Source {
  const url = urlOf(opened.spec);
  const git = { url, ...gitRef(opened.spec.at('ref')), path: path || undefined, ...access(reading, opened, url) };
  return { git, interval: opened.spec.text('interval') };
}

function ociSource(reading: FluxReading, opened: Opened, path: string): Source {
  const { spec } = opened;
  const url = urlOf(spec);
  const [digest, semver, pinned] = ['digest', 'semver', 'tag'].map((key) => spec.text(`ref.${key}`));
  const [tag, tagDigest] = pinned?.split('@') ?? [];
  const ref = semver && !digest ? { semver } : { tag, digest: digest ?? tagDigest };
  if (/helm\.chart|flux\.content/.test(spec.text('layerSelector.mediaType') ?? '')) spec.take('layerSelector');
  else if (spec.at('layerSelector').exists)
    spec.at('layerSelector').note('every layer is unpacked: set path to what you need');
  const oci = {
    url,
    ...ref,
    path: path || undefined,
    ...access(reading, opened, url),
    verify: verification(reading, opened),
  };
  return { oci, interval: spec.text('interval') };
}

interface Copy {
  readonly alias?: string;
  /** Undefined unless the step copies one whole folder. */
  readonly folder?: string;
  readonly to: string;
}

/** `DIR/**` copies what is in a folder, and `DIR/` the folder itself. */
function copyOf(step: Fields, fill: (text: string) => string): Copy {
  const [, alias, from = ''] = /^@([^/]+)\/?(.*)$/.exec(fill(step.required('from'))) ?? [];
  const [, folder, ending] = /^([^*?[{]*?)(\/?\*\*|\/)$/.exec(from) ?? [];
  const to = fill(step.required('to')).replace(/^@artifact/, '');
  const isWhole = !step.at('exclude').exists && !step.at('strategy').exists;
  return {
    alias,
    folder: isWhole ? folder : undefined,
    to: cleanPath(ending === '/' ? posix.join(to, posix.basename(from)) : to),
  };
}

/** The steps that make the artifact `name`. The `{KEY}` of a `pathPattern` is read from where it stands in `path`. */
function copiesOf(artifact: Fields, name: string, path: string): Copy[] {
  const steps = artifact.list('copy');
  const segments = path.split('/');
  const placed = steps.flatMap((step) =>
    step
      .required('to')
      .split('/')
      .slice(1)
      .map((key, index) => [key, segments[index]] as const),
  );
  const captures = new Map([...placed, [artifact.required('name'), name]]);
  const fill = (text: string): string => text.replace(/\{\w+\}/g, (key) => captures.get(key) ?? key);
  return fill(artifact.required('name')) === name ? steps.map((step) => copyOf(step, fill)) : [];
}

/** Follows an ExternalArtifact's path back through the `copy` steps of the ArtifactGenerator that makes it. */
function generatedSource(reading: FluxReading, ref: Fields, namespace: string, path: string): Source {
  const name = ref.required('name');
  for (const generator of reading.cluster.ofKind('ArtifactGenerator').filter((one) => namespaceOf(one) === namespace)) {
    const spec = Fields.of(generator);
    const artifacts = spec.list('artifacts');
    const exact = artifacts.filter((artifact) => artifact.text('name') === name);
    const copies = (exact.length > 0 ? exact : artifacts).flatMap((artifact) => copiesOf(artifact, name, path));
    const [copy, ...others] = copies.filter(({ to }) => isUnder(path, to) || isUnder(to, path));
    const source = spec.list('sources').find((one) => one.text('alias') === copy?.alias);
    // A path that holds nothing but the copy gives what the copy gives.
    if (source && copy?.folder !== undefined && others.length === 0)
      return sourceAt(reading, source, posix.join(copy.folder, path.slice(copy.to.length)), namespace);
  }
  return ref.refuse(
    'no ArtifactGenerator copies this path whole from one folder: name that folder and its repository instead',
  );
}

function open(
  reading: FluxReading,
  ref: Fields,
  from: string,
): { kind: string; id: string; opened?: Opened; namespace: string } {
  const [kind, namespace, name] = [ref.required('kind'), ref.text('namespace') ?? from, ref.required('name')];
  ref.take('apiVersion');
  const object = kind === 'ExternalArtifact' ? undefined : reading.cluster.find(kind, namespace, name);
  return {
    kind,
    namespace,
    id: idOf(kind, namespace, name),
    opened: object && { spec: reading.open(object), namespace },
  };
}

/** The source that a `sourceRef` or `chartRef` names, at a path in it. */
export function sourceAt(reading: FluxReading, ref: Fields, requested = '', from = reading.namespace): Source {
  const path = cleanPath(requested);
  const { kind, id, opened, namespace } = open(reading, ref, from);
  if (kind === 'ExternalArtifact') return generatedSource(reading, ref, namespace, path);
  if (kind === 'Bucket') return ref.refuse('a Bundle reads no bucket: push its files as an OCI artifact');
  if (opened && kind === 'GitRepository') return gitSource(reading, opened, path);
  if (opened && kind === 'OCIRepository') return ociSource(reading, opened, path);
  if (opened && kind === 'HelmChart') return chartSource(reading, opened.spec, namespace);
  const isBootstrap =
    id === idOf('OCIRepository', FLUX_NAMESPACE, FLUX_NAMESPACE) ||
    (kind === 'GitRepository' && namespace === FLUX_NAMESPACE);
  if (!isBootstrap) return ref.refuse(`${id} was not found: import it too`);
  return standIn(reading.cluster.url, ref, id, path);
}

/** The source that `flux bootstrap` or the Flux Operator makes on the cluster, and that the files therefore lack. */
function standIn(url: string | undefined, ref: Fields, id: string, path: string): Source {
  ref.note(
    url
      ? `${id} was not found, so the checkout's repository stands for it: check its ref, its path and its secretRef`
      : `${id} was not found: replace ${UNKNOWN_REPOSITORY}, or import with --repo`,
  );
  if (url?.startsWith('oci://')) return { oci: { url, path: path || undefined } };
  return {
    git: { url: url ?? UNKNOWN_REPOSITORY, path: path || undefined, insecure: url?.startsWith('http://') || undefined },
  };
}

/** The source for a HelmChart's spec, which is also a HelmRelease's `chart.spec`. */
export function chartSource(reading: FluxReading, spec: Fields, from = reading.namespace): Source {
  const [name, ref, version] = [spec.required('chart'), spec.at('sourceRef'), spec.text('version')];
  const files = [...spec.texts('valuesFiles'), spec.text('valuesFile') ?? []].flat();
  if (ref.text('kind') !== 'HelmRepository') {
    // In a repository, Flux reads these paths from its root.
    const valuesFiles = files.map((file) => posix.relative(`/${name}`, `/${file}`));
    if (valuesFiles.some((file) => file.startsWith('..')))
      spec
        .at('valuesFiles')
        .refuse('a file is outside the chart: move it in, or write the Bundle with helm.valuesFrom[].git');
    return { ...sourceAt(reading, ref, name, from), helm: { valuesFiles } };
  }
  const { id, opened } = open(reading, ref, from);
  if (!opened) return ref.refuse(`${id} was not found: import it too`);
  const repository = urlOf(opened.spec);
  opened.spec.take('type');
  const verify = verification(reading, { spec, namespace: opened.namespace });
  const chart = {
    repository,
    name,
    version: version === '*' ? undefined : version,
    ...access(reading, opened, repository),
    verify,
  };
  return { chart, interval: spec.text('interval') ?? opened.spec.text('interval'), helm: { valuesFiles: files } };
}
