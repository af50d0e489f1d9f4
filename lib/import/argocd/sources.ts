// An Application's sources as those of a Bundle.
import { posix } from 'node:path';
import type { GitOrigin, Override } from '../../api/types.ts';
import { globMatcher } from '../../base/glob.ts';
import { isRecord, type JsonObject } from '../../base/json.ts';
import { kustomizationIn } from '../../kustomize/walk.ts';
import { MANIFEST_FILE } from '../../manifests/file-names.ts';
import { mergeValues } from '../../sources/values.ts';
import { subtree } from '../../trees/tree.ts';
import { type Source, unlessEmpty } from '../app.ts';
import { appended, type Checkout, cleanPath } from '../checkout.ts';
import { Markers } from '../expressions.ts';
import type { Fields } from '../fields.ts';
import { difference, FROZEN, patchOverrides } from '../overrides.ts';
import { typedAsSet, withSetValue } from '../values.ts';

type Helm = NonNullable<Source['helm']>;

export interface SourceContext {
  readonly checkout?: Checkout;
  readonly sources: readonly Fields[];
  readonly appName: string;
  readonly namespace?: string;
  /** Argo CD has found a chart at this source. */
  isChart(source: Fields): boolean;
  /** A field that takes no template. Where its value depends on the cluster, `guess` stands for it. */
  fixed(field: Fields, guess: string | undefined): string | undefined;
  repository(source: Fields): Pick<GitOrigin, 'url' | 'secretRef' | 'insecure'>;
  /** The Bundle may deliver something else than Argo CD does. */
  doubt(field: Fields, advice: string): void;
}

export interface Converted {
  readonly sources: Source[];
  readonly overrides?: Override[];
}

/** Argo CD tries a revision as each kind of ref, and a Bundle must say which it is. */
function gitRef(source: Fields, context: SourceContext): Partial<GitOrigin> {
  const field = source.at('targetRevision');
  const revision = context.fixed(field, undefined) ?? 'HEAD';
  if (revision === 'HEAD') return {};
  if (/^[0-9a-f]{40}$/i.test(revision)) return { commit: revision };
  if (/^(?=.*\d)(?=.*[a-f])[0-9a-f]{7,39}$/.test(revision)) field.refuse('give all 40 digits of the commit');
  if (revision.startsWith('refs/tags/')) return { tag: revision.slice('refs/tags/'.length) };
  if (/[*<>~^|]|^v?\d+(\.\d+)?\.x/.test(revision)) return { semver: revision };
  if (/^(main|master|refs\/heads\/.*)$/.test(revision)) return { branch: revision.replace('refs/heads/', '') };
  const type = /(^|[-/])v?\d+\.\d+\.\d+|^v\d+(\.\d+)?$/.test(revision) ? 'tag' : 'branch';
  field.note(`it is taken for a ${type}: if it is none, change git.${type}`);
  return { [type]: revision };
}

function origin(source: Fields, path: string, context: SourceContext): Pick<Source, 'git' | 'oci'> {
  const repository = { ...context.repository(source), path: path || undefined };
  if (!repository.url.startsWith('oci://')) return { git: { ...repository, ...gitRef(source, context) } };
  const revision = context.fixed(source.at('targetRevision'), undefined);
  const type = revision?.startsWith('sha256:') ? 'digest' : /[*<>~^|]/.test(revision ?? '') ? 'semver' : 'tag';
  return { oci: { ...repository, [type]: revision } };
}

function valueFiles(
  source: Fields,
  path: string | undefined,
  context: SourceContext,
): Pick<Helm, 'valuesFiles' | 'valuesFrom'> {
  const optional = source.flag('helm.ignoreMissingValueFiles') || undefined;
  const valuesFiles: string[] = [];
  const valuesFrom: NonNullable<Helm['valuesFrom']> = [];
  const originOf = (entry: Fields, file: string): Pick<Source, 'git' | 'oci'> | undefined => {
    if (/^[a-z+-]+:\/\//.test(file))
      entry.refuse('values are not read from a URL: put the file in git, or its values in a Secret');
    const [, ref, inRef = ''] = /^\$([^/]+)\/(.*)$/.exec(file) ?? [];
    if (ref)
      return origin(
        context.sources.find((one) => one.text('ref') === ref) ?? entry.refuse(`no source has the ref ${ref}`),
        cleanPath(inRef),
        context,
      );
    if (path === undefined || !(optional || valuesFrom.length > 0 || /^(\/|\.\.\/)/.test(file))) return undefined;
    return origin(source, cleanPath(file.startsWith('/') ? file : posix.join(path, file)), context);
  };
  for (const entry of source.list('helm.valueFiles')) {
    const file = entry.text() ?? '';
    const found = originOf(entry, file);
    if (found) {
      valuesFrom.push({ ...found, optional });
      continue;
    }
    if (valuesFrom.length > 0) context.doubt(entry, 'a file inside the chart now loses to the files of valuesFrom');
    else if (optional) entry.note('a file inside a packaged chart must exist');
    valuesFiles.push(cleanPath(file));
  }
  return { valuesFiles: unlessEmpty(valuesFiles), valuesFrom: unlessEmpty(valuesFrom) };
}

function helmOf(source: Fields, path: string | undefined, context: SourceContext): Helm {
  const helm = source.at('helm');
  const [written, object] = [helm.at('values'), helm.at('valuesObject')];
  written.take();
  const documents = helm.yaml(object.exists ? 'valuesObject' : 'values');
  let values: JsonObject = documents.every(isRecord)
    ? documents.reduce(mergeValues, {})
    : written.refuse('they are not a YAML map');
  for (const parameter of helm.list('parameters')) {
    const text = parameter.text('value') ?? '';
    if (/\$\{?ARGOCD_/.test(text)) context.doubt(parameter, "Argo CD's variables are not filled in: write the value");
    values = withSetValue(values, parameter.required('name'), parameter.flag('forceString') ? text : typedAsSet(text));
  }
  if (helm.list('fileParameters').length > 0) helm.at('fileParameters').refuse("put each file's text into the values");
  helm.take('version');
  return {
    releaseName: helm.text('releaseName') ?? context.appName,
    ...valueFiles(source, path, context),
    values: unlessEmpty(values),
    crds: helm.flag('skipCrds') ? 'Skip' : 'Apply',
  };
}

function chartSource(source: Fields, context: SourceContext): Source {
  const { url, ...access } = context.repository(source);
  const folders = source.required('chart').split('/');
  const name = folders.pop() ?? '';
  const repository = [
    url.includes('://') ? url.replace(/\/$/, '') : `oci://${url.replace(/\/$/, '')}`,
    ...folders,
  ].join('/');
  const version = context.fixed(source.at('targetRevision'), undefined)?.replace(/^(\*|HEAD)$/, '') || undefined;
  source.take('path');
  return { chart: { repository, name, version, ...access }, helm: helmOf(source, undefined, context) };
}

function matcher(patterns: string | undefined): (file: string) => boolean {
  const globs = patterns?.startsWith('{') ? patterns.slice(1, -1).split(',') : [patterns ?? []].flat();
  return (file) => globs.some((glob) => globMatcher(glob.trim(), '\0')(file).includes(file.length));
}

/** Argo CD reads subfolders only with `recurse`, and a Bundle always does. Where that matters, each file is a source. */
function folderSources(source: Fields, path: string, checkout: Checkout | undefined, context: SourceContext): Source[] {
  const directory = source.at('directory');
  const [recurses, include, exclude] = [
    directory.flag('recurse'),
    directory.text('include'),
    directory.text('exclude'),
  ];
  if (unlessEmpty(directory.map('jsonnet'))) directory.at('jsonnet').refuse('Jsonnet is not run: push its output');
  if (!checkout) {
    if (include ?? exclude)
      context.doubt(
        directory.at(include ? 'include' : 'exclude'),
        'every manifest under the path is read: add a kustomization that lists the files',
      );
    else if (!recurses)
      source
        .at('path')
        .note('its files were not read: if it holds plain manifests, those in subfolders are now delivered too');
    return [origin(source, path, context)];
  }
  const files = [...subtree(checkout.tree, path).keys()];
  const isRead = (file: string): boolean =>
    (recurses || !file.includes('/')) && (!include || matcher(include)(file)) && !matcher(exclude)(file);
  if (files.some((file) => file.endsWith('.jsonnet') && isRead(file)))
    source.at('path').refuse('Jsonnet is not run: push its output');
  const manifests = files.filter((file) => MANIFEST_FILE.test(file));
  if (manifests.every(isRead)) return [origin(source, path, context)];
  directory.note('the files that it reads today are listed one by one: add a kustomization that lists them instead');
  return manifests.filter(isRead).map((file) => origin(source, posix.join(path, file), context));
}

function imageOf(text: string): JsonObject {
  const [name = '', replacement = name] = text.split('=');
  const parse = (image: string): (string | undefined)[] =>
    /^(.*?)(?::([\w.-]+))?(?:@(.+))?$/.exec(image)?.slice(1) ?? [];
  const [newName, newTag, digest] = parse(replacement);
  return { name: parse(name)[0], newName, newTag, digest };
}

async function kustomized(
  source: Fields,
  path: string,
  checkout: Checkout | undefined,
  context: SourceContext,
): Promise<Converted> {
  const settings = source.at('kustomize');
  const sources: Source[] = [origin(source, path, context)];
  const patches = settings.list('patches').map(patchOverrides);
  const pairs = unlessEmpty(settings.map('commonLabels'));
  const others = {
    ...Object.fromEntries(
      ['namePrefix', 'nameSuffix', 'namespace', 'commonAnnotations', 'components'].map((key) => [
        key,
        settings.take(key),
      ]),
    ),
    images: unlessEmpty(settings.texts('images').map(imageOf)),
    replicas: unlessEmpty(
      settings.list('replicas').map((one) => ({ name: one.text('name'), count: Number(one.text('count')) })),
    ),
    labels: pairs && [
      {
        pairs,
        includeSelectors: !settings.flag('labelWithoutSelector'),
        includeTemplates: settings.flag('labelIncludeTemplates'),
      },
    ],
  };
  const translated = patches.flatMap((overrides) => overrides ?? []);
  if (!unlessEmpty(others) && patches.every(Boolean)) return { sources, overrides: translated };
  if (!checkout)
    return settings.refuse(
      'it can be carried over only with the files: import from a checkout, or move it into the kustomization',
    );
  const edits = { ...others, patches: settings.take('patches') };
  if (Markers.areIn(JSON.stringify(edits))) settings.refuse('it differs by cluster: move it into an overlay for each');
  const [plain, wanted] = [await checkout.build(path), await checkout.build(path, (fields) => appended(fields, edits))];
  const { overrides, added, isFrozen } = difference(plain, wanted, translated, context.namespace);
  if (added.some(({ kind }) => kind === 'Secret'))
    settings.refuse('it adds or renames a Secret, which is not printed: move that into the kustomization');
  if (isFrozen) settings.note(FROZEN);
  return { sources: [...sources, ...(added.length > 0 ? [{ manifests: added }] : [])], overrides };
}

/** An app of apps must not go on delivering the Applications that have become Bundles. */
function omittedApplications(path: string, checkout: Checkout | undefined): Override[] {
  const reached = new Set(checkout?.reached(path));
  const held =
    checkout?.objects.filter(({ file, object }) => reached.has(file) && object.apiVersion.startsWith('argoproj.io/')) ??
    [];
  return ['Application', 'ApplicationSet']
    .filter((kind) => held.some(({ object }) => object.kind === kind))
    .map((kind) => ({ target: { group: 'argoproj.io', kind }, omit: true }));
}

export async function convertSource(source: Fields, context: SourceContext): Promise<Converted> {
  source.take('name');
  if (source.at('plugin').exists) source.at('plugin').refuse('plugins are not run: push its output from CI');
  if (source.text('chart')) return { sources: [chartSource(source, context)] };
  if (source.text('ref') && !source.text('path')) return { sources: [] };
  const path = cleanPath(source.text('path'));
  const { url } = context.repository(source);
  const checkout = context.checkout?.holds(url, path) ? context.checkout : undefined;
  const isChart = checkout
    ? checkout.tree.has(posix.join(path, 'Chart.yaml'))
    : source.at('helm').exists || context.isChart(source);
  if (isChart) return { sources: [{ ...origin(source, path, context), helm: helmOf(source, path, context) }] };
  const isKustomization = checkout ? kustomizationIn(checkout.tree, path) : source.at('kustomize').exists;
  const converted = isKustomization
    ? await kustomized(source, path, checkout, context)
    : { sources: folderSources(source, path, checkout, context) };
  return { ...converted, overrides: [...omittedApplications(path, checkout), ...(converted.overrides ?? [])] };
}
