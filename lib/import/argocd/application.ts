import type { BundleSpec, Override } from '../../api/types.ts';
import { isRecord } from '../../base/json.ts';
import type { KubeObject } from '../../kube/objects.ts';
import { asName, type HubObject, UNKNOWN_REPOSITORY, unlessEmpty } from '../app.ts';
import type { Checkout } from '../checkout.ts';
import { Markers } from '../expressions.ts';
import type { Fields } from '../fields.ts';
import { ignoreOverride } from '../overrides.ts';
import type { ArgoCluster } from './generators.ts';
import { convertSource, type SourceContext } from './sources.ts';

export const IN_CLUSTER = { name: 'in-cluster', server: 'https://kubernetes.default.svc' };
/** Sync options that ask for what kubeferry always does. */
const ALWAYS =
  /^(ServerSideApply|ApplyOutOfSyncOnly|PruneLast|RespectIgnoreDifferences|SkipDryRunOnMissingResource)=true$|^CreateNamespace=/;

/** A Secret of Argo CD's with the credentials for the URLs that start with `url`. */
export interface ArgoRepository {
  readonly url: string;
  readonly secret: KubeObject;
}

/** What one Argo CD knows besides its Applications. */
export interface Argo {
  /** The cluster on which it runs. */
  readonly home?: string;
  readonly clusters: readonly ArgoCluster[];
  readonly repositories: readonly ArgoRepository[];
  readonly checkout?: Checkout;
  /** Annotations that are the same on every cluster. */
  readonly annotations: Readonly<Record<string, string>>;
}

export interface ConvertedApplication {
  readonly spec: BundleSpec;
  readonly needs: HubObject[];
  /** How many fields take no template, and depend on the cluster. */
  readonly guesses: number;
}

/** The name of the cluster that a destination means. */
export function destinationOf(spec: Fields, { home, clusters }: Argo): string | undefined {
  const [name, server] = [spec.text('destination.name'), spec.text('destination.server')?.replace(/\/$/, '')];
  const known = clusters.find((one) => one.name === name || one.server === server);
  const isHome = name === IN_CLUSTER.name || (known?.server ?? server)?.startsWith(IN_CLUSTER.server);
  const found = name ?? known?.name;
  if (isHome && (home || !found || found === IN_CLUSTER.name)) return home;
  return found && !Markers.areIn(found) ? asName(found.replace(/^arn:.*\//, '')) : undefined;
}

function ignoredDifferences(spec: Fields): Override[] {
  return spec.list('ignoreDifferences').flatMap((rule) => {
    const [group, kind, name, namespace] = ['group', 'kind', 'name', 'namespace'].map(
      (key) => rule.text(key) ?? (key === 'group' ? '' : '*'),
    );
    const queries = rule.list('jqPathExpressions').flatMap((query) => {
      const text = query.text() ?? '';
      if (/^(\.[\w-]+\??(\[\d*\]\??)?)+$/.test(text))
        return text
          .replaceAll('?', '')
          .replaceAll('[]', '.*')
          .replace(/\[(\d+)\]/g, '.$1')
          .replaceAll('.', '/');
      query.note('give JSON pointers in the annotation kubeferry.dev/ignore-fields');
      return [];
    });
    const pointers = [...rule.texts('jsonPointers'), ...queries];
    const target = Object.fromEntries(
      Object.entries({ group, kind, name, namespace }).filter(([, value]) => value !== '*'),
    );
    return pointers.length > 0 ? ignoreOverride(target, pointers) : [];
  });
}

function syncPolicy(spec: Fields): { isAutomated: boolean; createNamespace: boolean; policy: BundleSpec['policy'] } {
  const automated = spec.at('syncPolicy.automated');
  const isAutomated = automated.exists && automated.text('enabled') !== 'false';
  if (!isAutomated)
    automated.note(
      'it is synced by hand, so its Bundle is in Report mode: remove mode, and gate it with a stage that needs approval',
    );
  else if (!automated.flag('selfHeal')) automated.at('selfHeal').note('drift is always repaired');
  const options = spec.list('syncPolicy.syncOptions');
  for (const option of options.filter((one) => !ALWAYS.test(one.text() ?? '')))
    option.note(
      `${option.text()} has no counterpart: kubeferry applies on the server, and replaces objects only with policy.recreate`,
    );
  const createNamespace = options.some((option) => option.text() === 'CreateNamespace=true');
  return { isAutomated, createNamespace, policy: automated.flag('prune') ? undefined : { prune: 'None' } };
}

function sourcesOf(spec: Fields): Fields[] {
  if (spec.at('sourceHydrator').exists)
    spec.at('sourceHydrator').refuse('name the branch that it writes as the source');
  const listed = spec.list('sources');
  if (listed.length === 0 && !spec.at('source').exists) spec.at('source').refuse('it is missing');
  return listed.length > 0 ? listed : [spec.at('source')];
}

/** `spec` may hold markers. `name` is the Application's, and `status` is that of a live one. */
export async function convertApplication(
  spec: Fields,
  name: string,
  argo: Argo,
  status?: unknown,
): Promise<ConvertedApplication> {
  const { checkout } = argo;
  const needs = new Map<string, HubObject>();
  const guessed = new Set<string>();
  let isDoubtful = false;
  const doubt = (field: Fields, advice: string): void => {
    isDoubtful = true;
    field.note(`${advice}; its Bundle is in Report mode until you remove that`);
  };
  const fixed = (field: Fields, guess: string | undefined): string | undefined => {
    const text = field.text();
    if (!text || !Markers.areIn(text)) return text;
    guessed.add(field.path);
    doubt(
      field,
      `it depends on the cluster, and ${guess ?? 'the default'} stands for it: correct that, or import with --annotation`,
    );
    return guess;
  };
  const repository: SourceContext['repository'] = (source) => {
    const given = fixed(source.at('repoURL'), checkout?.url ?? UNKNOWN_REPOSITORY) ?? source.required('repoURL');
    const url = given.replace(/^(https?:\/\/)[^/]*@/, '$1');
    if (url !== given) source.at('repoURL').note("the login in it is left out: put it in the source's secretRef");
    const { metadata } = argo.repositories.find((one) => url.startsWith(one.url))?.secret ?? {};
    if (metadata)
      needs.set(metadata.name, {
        kind: 'Secret',
        name: metadata.name,
        from: { namespace: metadata.namespace ?? 'argocd', name: metadata.name },
      });
    else if (/^(ssh:|[^/]+@)/.test(url))
      source.at('repoURL').note('SSH needs a secretRef, with identity and known_hosts');
    if (metadata && /^(ssh:|[^/]+@)/.test(url))
      source.at('repoURL').note('in the copy of its Secret, rename sshPrivateKey to identity, and add known_hosts');
    return { url, secretRef: metadata && { name: metadata.name }, insecure: url.startsWith('http://') || undefined };
  };
  const sources = sourcesOf(spec);
  const likely = sources
    .map((source) => source.text('chart')?.split('/').at(-1))
    .find((chart) => chart && !Markers.areIn(chart));
  const namespace = fixed(spec.at('destination.namespace'), asName(likely ?? 'default'))?.replace('*', '') || undefined;
  const live = isRecord(status) ? status : {};
  const types = [live.sourceTypes ?? live.sourceType].flat();
  const isChart = (source: Fields): boolean => types[sources.indexOf(source)] === 'Helm';
  const context = { checkout, sources, appName: name, namespace, isChart, fixed, repository, doubt };
  const converted = [];
  for (const source of sources) converted.push(await convertSource(source, context));
  if (converted.every((one) => one.sources.length === 0)) spec.refuse('its sources give no manifests');
  if ((spec.text('project') ?? 'default') !== 'default')
    spec.at('project').note("a Bundle has its namespace's rights: to limit them, see kubeferry tenant add");
  const { isAutomated, createNamespace, policy } = syncPolicy(spec);
  const held = (Array.isArray(live.resources) ? live.resources : []).filter(({ group }) => group === 'argoproj.io');
  const omitted = ['Application', 'ApplicationSet']
    .filter((kind) => held.some((one) => one.kind === kind))
    .map((kind): Override => ({ target: { group: 'argoproj.io', kind }, omit: true }));
  return {
    guesses: guessed.size,
    needs: [...needs.values()],
    spec: {
      sources: converted.flatMap((one) => one.sources),
      targets: { namespace, createNamespace: (createNamespace && namespace !== undefined) || undefined },
      overrides: unlessEmpty([
        ...omitted,
        ...converted.flatMap((one) => one.overrides ?? []),
        ...ignoredDifferences(spec),
      ]),
      policy,
      mode: isAutomated && !isDoubtful ? undefined : 'Report',
    },
  };
}
