// Converts the Applications and ApplicationSets of one Argo CD.
import { isRecord, toJson } from '../../base/json.ts';
import { groupOf, type KubeObject } from '../../kube/objects.ts';
import { decodeData } from '../../kube/secrets.ts';
import { type App, asName, type Conversion, failureNote, NotConvertible, type Note, titleOf } from '../app.ts';

import { Markers, misplacedTemplate } from '../expressions.ts';
import { Fields } from '../fields.ts';
import { type Argo, type ArgoRepository, convertApplication, destinationOf, IN_CLUSTER } from './application.ts';
import { type ArgoCluster, type Generation, type Row, rowsOf } from './generators.ts';
import { Filler } from './parameters.ts';
import { SECRET_TYPE } from './selectors.ts';

export type ArgoOptions = Pick<Argo, 'home' | 'checkout'> &
  Partial<Pick<Argo, 'annotations'>> & { readonly isMoved?: boolean };

function isArgoKind(object: KubeObject, kind: string): boolean {
  return object.kind === kind && groupOf(object.apiVersion) === 'argoproj.io';
}

function secretsOfType(
  objects: readonly KubeObject[],
  type: RegExp,
): { secret: KubeObject; data: Record<string, string> }[] {
  return objects
    .filter(({ kind, metadata }) => kind === 'Secret' && type.test(metadata.labels?.[SECRET_TYPE] ?? ''))
    .map((secret) => {
      const decoded = decodeData(secret)
        .entries()
        .map(([key, bytes]) => [key, bytes.toString()]);
      return { secret, data: { ...Object.fromEntries(decoded), ...(secret.stringData as object) } };
    });
}

function clustersIn(objects: readonly KubeObject[]): ArgoCluster[] {
  return secretsOfType(objects, /^cluster$/).flatMap(({ secret: { metadata }, data: { name, server } }) =>
    name && server
      ? {
          name,
          server: server.replace(/\/$/, ''),
          labels: metadata.labels ?? {},
          annotations: metadata.annotations ?? {},
        }
      : [],
  );
}

/** The longest URL first, as in Argo CD. */
function repositoriesIn(objects: readonly KubeObject[]): ArgoRepository[] {
  return secretsOfType(objects, /^repo(sitory|-creds)$/)
    .filter(
      ({ data }) =>
        data.url && ['password', 'sshPrivateKey', 'githubAppPrivateKey', 'bearerToken'].some((key) => data[key]),
    )
    .map(({ secret, data }) => ({ url: data.url?.replace(/(\.git)?\/?$/, '') ?? '', secret }))
    .sort((a, b) => b.url.length - a.url.length);
}

/** The name without the cluster's, so that one app on several clusters has one. */
function sharedName(name: string, cluster: string | undefined): string {
  const words = `-${asName(name)}-`.replace(/kubeferryvariable\d+x/g, '');
  return asName(cluster && words !== `-${cluster}-` ? words.replace(`-${cluster}-`, '-') : words);
}

function ownerOf({ metadata }: KubeObject): string | undefined {
  const owners = (metadata.ownerReferences ?? []) as { kind: string; name: string }[];
  return owners.find(({ kind }) => kind === 'ApplicationSet')?.name;
}

async function convertOne(object: KubeObject, argo: Argo): Promise<Conversion> {
  const fields = Fields.of(object);
  const { name } = object.metadata;
  const cluster = destinationOf(fields, argo);
  const { spec, needs } = await convertApplication(fields, name, argo, object.status);
  const shared = sharedName(name, cluster);
  return {
    apps: [{ id: `Application ${shared}`, names: [shared], cluster, spec, needs, from: object }],
    notes: fields.notes(),
  };
}

interface Expansion extends Conversion {
  /** The most fields of one app that take no template, and depend on the cluster. */
  readonly guesses: number;
}

/** Undefined for a row with a selector. A server that is not known goes by the name that its list gives it. */
function clusterOf({ selector, values }: Row, spec: Fields, argo: Argo): string | undefined {
  const named = values.get('cluster') ?? values.get('clusterName');
  if (!selector) return destinationOf(spec, argo) ?? (named && asName(named));
  if (Markers.areIn(`${spec.text('destination.name')}${spec.text('destination.server')}`)) return undefined;
  return spec.at('destination').refuse('it is one cluster for all that are selected: import from the cluster');
}

async function expand(set: KubeObject, argo: Argo, by: Generation['by']): Promise<Expansion> {
  const fields = Fields.of(set);
  const filler = new Filler(fields.flag('goTemplate'), argo.annotations);
  fields.take('goTemplateOptions');
  if (fields.text('templatePatch'))
    fields.at('templatePatch').refuse('import from the cluster, which has its Applications');
  // A Bundle leaves its objects on a cluster that stops matching, unless it says otherwise.
  const prunes =
    !fields.flag('syncPolicy.preserveResourcesOnDeletion') &&
    !fields.text('syncPolicy.applicationsSync')?.match(/^create-(only|update)$/);
  const rows = fields
    .list('generators')
    .flatMap((generator) => rowsOf(generator, { filler, checkout: argo.checkout, by }));
  if (rows.length === 0) fields.at('generators').refuse('they give no Application');
  const [template, templateName] = [fields.map('template.spec'), fields.required('template.metadata.name')];
  fields.take('template.metadata.namespace');
  fields.take('template.metadata.finalizers');
  const notes: Note[] = [];
  let guesses = 0;
  const convertRow = async (row: Row): Promise<App> => {
    const name = filler.fill(templateName, row);
    const spec = Fields.of({ ...set, spec: filler.fill(template, row) }, titleOf(set), 'spec.template.spec');
    const cluster = clusterOf(row, spec, argo);
    const converted = await convertApplication(spec, name, argo);
    notes.push(...spec.notes());
    const selected = row.selector && {
      clusterSelector: row.selector,
      onDeselect: prunes ? ('Prune' as const) : undefined,
    };
    const whole = filler.markers.toTemplates({
      ...converted.spec,
      targets: { ...converted.spec.targets, ...selected },
    });
    if (Markers.areIn(toJson(whole))) spec.refuse('a key depends on the cluster: import from the cluster');
    guesses = Math.max(guesses, misplacedTemplate(whole) ? Number.MAX_SAFE_INTEGER : converted.guesses);
    const own = sharedName(name, cluster);
    return {
      id: own,
      names: [asName(`${own}-${row.suffix ?? ''}`)],
      cluster,
      spec: whole,
      needs: converted.needs,
      from: set,
    };
  };
  const apps: App[] = [];
  for (const row of rows) apps.push(await convertRow(row));
  const selectors = rows.flatMap(({ selector }) => [
    ...Object.keys(selector?.matchLabels ?? {}),
    ...(selector?.matchExpressions ?? []).map(({ key }) => key),
  ]);
  const text = toJson(apps.map(({ spec }) => spec));
  const read = [...new Set([...selectors.map((key) => `label ${key}`), ...filler.read])].filter((one) =>
    text.includes(one.replace(/^\w+ /, '')),
  );
  if (read.length > 0)
    fields
      .at('generators')
      .note(
        `its Bundle reads these from each cluster, so set them by kubeferry join as they are in Argo CD: ${read.join(', ')}`,
      );
  // A set that gives one app names its Bundle.
  const isOne = new Set(apps.map(({ id }) => id)).size === 1;
  const named = apps.map((app, index) => {
    const names = isOne
      ? [asName(`${set.metadata.name}-${rows[index]?.suffix ?? ''}`)]
      : [...app.names, `${set.metadata.name}-${app.names[0]}`];
    return { ...app, id: `${titleOf(set)} ${names[0]}`, names };
  });
  return { apps: named, notes: [...fields.notes(), ...notes], guesses };
}

/** Tries the ways to expand a set from the one that gives the fewest Bundles. `generated` are its live Applications. */
async function convertSet(
  set: KubeObject,
  argo: Argo,
  generated: readonly KubeObject[],
): Promise<Conversion | undefined> {
  const hasHome = argo.clusters.some(({ server }) => server === IN_CLUSTER.server);
  const known =
    argo.clusters.length > 0
      ? [[...argo.clusters, ...(hasHome ? [] : [{ ...IN_CLUSTER, labels: {}, annotations: {} }])]]
      : [];
  const guessed: Expansion[] = [];
  let failure: unknown;
  for (const by of ['conditions', 'split', ...known] as const) {
    const expansion = await expand(set, argo, by).catch((error) => {
      if (!(error instanceof NotConvertible)) throw error;
      failure ??= error;
    });
    if (expansion && expansion.guesses === 0) return expansion;
    if (expansion) guessed.push(expansion);
  }
  if (generated.length > 0) return undefined;
  return guessed.sort((a, b) => a.guesses - b.guesses)[0] ?? { apps: [], notes: [failureNote(set, failure)] };
}

/** Gives each app of a set the live Applications that stand for it. */
function withGenerated({ apps, notes }: Conversion, generated: readonly KubeObject[], argo: Argo): Conversion {
  const destinations = generated.map((one) => destinationOf(Fields.of(one), argo));
  return { notes, apps: apps.map((app) => ({ ...app, holders: [app.from, ...generated], destinations })) };
}

/** `objects` may include Argo CD's Secrets for clusters and repositories. */
export async function convertArgo(objects: readonly KubeObject[], options: ArgoOptions): Promise<Conversion> {
  const argo = { annotations: {}, ...options, clusters: clustersIn(objects), repositories: repositoriesIn(objects) };
  const result: Conversion = { apps: [], notes: [...(options.checkout?.notes ?? [])] };
  const setsOf = (application: KubeObject): KubeObject[] =>
    objects.filter(
      (one) =>
        isArgoKind(one, 'ApplicationSet') &&
        one.metadata.name === ownerOf(application) &&
        one.metadata.namespace === application.metadata.namespace,
    );
  const add = ({ apps, notes }: Conversion): void => {
    result.apps.push(...apps.map((app) => ({ holders: [...setsOf(app.from), app.from], ...app, home: options.home })));
    result.notes.push(...notes);
  };
  const applications = new Set(objects.filter((object) => isArgoKind(object, 'Application')));
  for (const set of objects.filter((object) => isArgoKind(object, 'ApplicationSet') && isRecord(object.spec))) {
    const generated = [...applications].filter(
      (one) => ownerOf(one) === set.metadata.name && one.metadata.namespace === set.metadata.namespace,
    );
    const whole = await convertSet(set, argo, generated);
    // To be moved one at a time, several apps of one set each need Applications of their own.
    const isSeveral = options.isMoved && (whole?.apps.length ?? 0) > 1;
    const conversion = isSeveral ? undefined : whole;
    if (conversion) for (const application of generated) applications.delete(application);
    const advice =
      'its Applications are imported in its place, so a cluster or folder that is added later gets no Bundle';
    add(
      (conversion && withGenerated(conversion, generated, argo)) ?? {
        apps: [],
        notes: [{ object: titleOf(set), field: 'spec.generators', advice }],
      },
    );
  }
  for (const application of applications)
    add(await convertOne(application, argo).catch((error) => ({ apps: [], notes: [failureNote(application, error)] })));
  return result;
}
