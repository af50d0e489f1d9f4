// Finds the Kustomizations and HelmReleases of a cluster or a checkout, as their parents build them.
import { isRecord } from '../../base/json.ts';
import type { KubeObject } from '../../kube/objects.ts';
import { type App, asName, type Conversion, failureNote, Names, NotConvertible, type Note, titleOf } from '../app.ts';
import { type Checkout, type Filed, isUnder } from '../checkout.ts';
import { FluxCluster, FluxReading, idOf, idOfObject, isFluxKind, isOfFlux } from './cluster.ts';
import { convertKustomization, kustomizationSource, localPath } from './kustomization.ts';
import { convertRelease } from './release.ts';

const PARENT_LABEL = 'kustomize.toolkit.fluxcd.io/';
const CONVERTED =
  /^(Kustomization|HelmRelease|(Git|OCI|Helm)Repository|HelmChart|ArtifactGenerator|ExternalArtifact|Bucket)$/;

const isApp = (object: KubeObject): boolean => isFluxKind(object, 'Kustomization') || isFluxKind(object, 'HelmRelease');

interface Node {
  readonly reading: FluxReading;
  readonly parent?: string;
  app?: App;
  dependencies?: string[];
  /** It has no Bundle, and needs none. */
  isEmpty?: boolean;
}

/** What a live Kustomization has applied. An entry's id is `NAMESPACE_NAME_GROUP_KIND`. */
function inventoryOf({ status }: KubeObject): KubeObject[] | undefined {
  const entries = isRecord(status) && isRecord(status.inventory) ? status.inventory.entries : undefined;
  return (entries as { id: string; v: string }[] | undefined)?.map(({ id, v }) => {
    const [, namespace, name = '', group, kind = ''] = /^([^_]*)_(.*)_([^_]*)_([^_]*)$/.exec(id) ?? [];
    return { apiVersion: group ? `${group}/${v}` : v, kind, metadata: { name, namespace } };
  });
}

function labelledParent({ metadata: { labels = {} } }: KubeObject): string | undefined {
  const name = labels[`${PARENT_LABEL}name`];
  return name && idOf('Kustomization', labels[`${PARENT_LABEL}namespace`] ?? '', name);
}

/** The ids to wait for: an app's own dependencies and its parents', and what each of those stands for. */
function afterOf(id: string, nodes: ReadonlyMap<string, Node>): string[] {
  const lineage = new Set([id]);
  for (const one of lineage) lineage.add(nodes.get(one)?.parent ?? id);
  const wanted = new Set([...lineage].flatMap((one) => nodes.get(one)?.dependencies ?? []));
  for (const one of wanted) {
    const node = nodes.get(one);
    const waits =
      node && (node.isEmpty || node.reading.spec.flag('wait') || node.reading.spec.at('healthChecks').exists);
    if (waits) for (const [child, { parent }] of nodes) if (parent === one) wanted.add(child);
  }
  return [...wanted].filter((one) => !lineage.has(one) && !nodes.get(one)?.isEmpty);
}

async function convertCluster(
  cluster: FluxCluster,
  roots: readonly KubeObject[],
  checkout?: Checkout,
): Promise<Conversion> {
  const nodes = new Map<string, Node>();
  const notes: Note[] = [];
  const discover = (objects: readonly KubeObject[], parent?: FluxReading): void => {
    cluster.add(
      objects.filter((object) => isOfFlux(object) || object.kind === 'ConfigMap' || object.kind === 'Secret'),
    );
    for (const object of objects.filter(isOfFlux)) {
      if (!CONVERTED.test(object.kind))
        notes.push({
          object: titleOf(object),
          advice: 'it is not carried over: alerts are Notifiers, and nothing writes image tags to git',
        });
      if (!isApp(object) || nodes.has(idOfObject(object))) continue;
      const reading = new FluxReading(cluster, object);
      if (parent) reading.inherit(parent);
      nodes.set(idOfObject(object), { reading, parent: parent ? idOfObject(parent.object) : labelledParent(object) });
    }
  };
  const convert = async (node: Node): Promise<void> => {
    const { reading } = node;
    try {
      node.dependencies = reading.dependencies();
      if (reading.object.kind === 'HelmRelease') node.app = convertRelease(reading);
      else {
        const { app, objects } = await convertKustomization(reading, checkout, inventoryOf(reading.object));
        Object.assign(node, { app, isEmpty: !app });
        discover(objects, reading);
      }
      const advice = "it holds only Flux's own objects, so it needs no Bundle";
      notes.push(...(node.app ? reading.notes() : [{ object: titleOf(reading.object), advice }]));
    } catch (error) {
      notes.push(failureNote(reading.object, error));
    }
  };
  discover(roots);
  // A Map's iterator also visits what is added meanwhile. Releases come last, when every source has been built.
  for (const kind of ['Kustomization', 'HelmRelease'])
    for (const node of nodes.values()) if (node.reading.object.kind === kind) await convert(node);
  const releases = new Set(
    nodes.values().flatMap(({ app }) => (app?.from.kind === 'HelmRelease' ? [app.names[0]] : [])),
  );
  const apps = [...nodes].flatMap(([id, { app }]) => {
    if (!app) return [];
    // A release keeps its name where its Kustomization has the same.
    const yields = app.from.kind === 'Kustomization' && releases.has(app.names[0]);
    return { ...app, names: app.names.slice(yields ? 1 : 0), after: afterOf(id, nodes) };
  });
  return { apps, notes };
}

function joined(conversions: readonly Conversion[]): Conversion {
  return { apps: conversions.flatMap(({ apps }) => apps), notes: conversions.flatMap(({ notes }) => notes) };
}

/** Converts the live objects of each cluster, which include the ConfigMaps and Secrets that they name. */
export async function convertFluxClusters(objects: ReadonlyMap<string, readonly KubeObject[]>): Promise<Conversion> {
  const names = new Names();
  const conversions: Conversion[] = [];
  for (const [name, own] of objects) conversions.push(await convertCluster(new FluxCluster(name, names), own));
  return joined(conversions);
}

function clusterFolder(file: string): string | undefined {
  const name = /(?:^|\/)clusters\/([^/]+)\//.exec(file)?.[1];
  return name && asName(name);
}

function writtenFor(checkout: Checkout, folder: string | undefined): KubeObject[] {
  return checkout.objects.filter(({ file }) => (clusterFolder(file) ?? folder) === folder).map(({ object }) => object);
}

/** The path that a Kustomization builds as it is written, if that is in the checkout. */
function pathOf({ object, file }: Filed, checkout: Checkout): string | undefined {
  const reading = new FluxReading(
    new FluxCluster(undefined, new Names(), writtenFor(checkout, clusterFolder(file))),
    object,
  );
  try {
    return localPath(reading, kustomizationSource(reading), checkout);
  } catch (error) {
    if (!(error instanceof NotConvertible)) throw error;
    // A parent may give it the namespace in which its source is found.
    const path = isRecord(object.spec) ? String(object.spec.path ?? '').replace(/^\.?\/|\/$/g, '') : '';
    return checkout.holds(undefined, path) ? path : undefined;
  }
}

/** The objects that no Kustomization builds. One in a Kustomization's folder that is not built has been switched off. */
function rootsOf(named: readonly Filed[], checkout: Checkout, notes: Note[]): Filed[] {
  const parents = named
    .filter(({ object }) => isFluxKind(object, 'Kustomization'))
    .flatMap((filed) => {
      const path = pathOf(filed, checkout);
      return path === undefined ? [] : { filed, path, reached: new Set(checkout.reached(path)) };
    });
  return named.filter((filed) => {
    const others = parents.filter((parent) => parent.filed !== filed);
    if (others.some(({ reached }) => reached.has(filed.file))) return false;
    const isOff = isApp(filed.object) && others.some(({ path }) => path !== '' && isUnder(filed.file, path));
    if (isOff)
      notes.push({
        object: titleOf(filed.object),
        advice: `passed over, since no kustomization that builds lists ${filed.file}`,
      });
    return !isOff;
  });
}

/** A folder `clusters/NAME` is that cluster's. `cluster` picks one of those, or else is the cluster of everything. */
export async function convertFluxCheckout(checkout: Checkout, cluster?: string): Promise<Conversion> {
  const named = (await checkout.named()).filter(({ object }) => isOfFlux(object));
  const notes = [...checkout.notes];
  const byFolder = Map.groupBy(rootsOf(named, checkout, notes), ({ file }) => clusterFolder(file));
  for (const [folder, roots] of byFolder) if (!roots.some(({ object }) => isApp(object))) byFolder.delete(folder);
  const folders = [...byFolder.keys()].filter((folder) => folder !== undefined);
  if (cluster && folders.length > 1 && !folders.includes(cluster))
    throw new Error(`there is no folder clusters/${cluster}: name one of ${folders.join(', ')}, or its folder with -f`);
  const names = new Names();
  const conversions: Conversion[] = [{ apps: [], notes }];
  for (const [folder, roots] of byFolder) {
    if (cluster && folders.includes(cluster) && folder !== cluster) continue;
    const name = folder === undefined && folders.length > 0 ? undefined : (cluster ?? folder);
    // Namesakes that no Kustomization tells apart are converted each on its own.
    const copies = [...Map.groupBy(roots, ({ object }) => idOfObject(object)).values()];
    for (let index = 0; copies.some((same) => index < same.length); index++) {
      const objects = copies.flatMap((same) => same[index]?.object ?? []);
      conversions.push(
        await convertCluster(
          new FluxCluster(name, names, writtenFor(checkout, folder), checkout.url),
          objects,
          checkout,
        ),
      );
    }
  }
  return joined(conversions);
}
