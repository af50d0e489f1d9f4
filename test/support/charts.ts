import { localRenderer } from '../../infra/local/renderer.ts';
import { diffBundle } from '../../lib/operations/diff/diff.ts';
import { push } from '../../lib/operations/push/push.ts';
import type { Renderer, RenderRequest } from '../../lib/renderer/renderer.ts';
import { packTree } from '../../lib/trees/archive.ts';
import type { Any } from './cluster.ts';
import { conditionOf, type Fleet } from './fleet.ts';
import { secret } from './objects.ts';
import { treeOf } from './trees.ts';

export type ChartFiles = Record<string, unknown>;

/** A chart whose keys without a `/` or a `.` are templates. */
export function chartOf(files: ChartFiles): ChartFiles {
  const named = Object.entries(files).map(([name, text]) => [
    /[/.]/.test(name) ? name : `templates/${name}.yaml`,
    text,
  ]);
  return { 'Chart.yaml': { apiVersion: 'v2', name: 'app', version: '1.0.0' }, ...Object.fromEntries(named) };
}

/** The template of a ConfigMap, each of whose values is a pipeline. */
export function configTemplate(name: string, data: Record<string, string>, kind = 'ConfigMap'): string {
  const lines = Object.entries(data).map(([key, pipeline]) => `  ${key}: {{ ${pipeline} | quote }}`);
  return ['apiVersion: v1', `kind: ${kind}`, `metadata: {name: "${name}"}`, 'data:', ...lines, ''].join('\n');
}

/** Keeps its password by `lookup`, and otherwise draws one. */
export const PASSWORD_TEMPLATE = `{{- $old := lookup "v1" "Secret" .Release.Namespace "db" }}\n${configTemplate(
  'db',
  { password: 'dig "data" "password" (randAlphaNum 20 | b64enc) $old' },
  'Secret',
)}`;

/** The real renderer, which also lists its requests and can be made to wait. */
export class WatchedRenderer implements Renderer {
  readonly #real = localRenderer();
  readonly requests: RenderRequest[] = [];
  before?: (request: RenderRequest) => Promise<unknown> | undefined;

  render: Renderer['render'] = async (request, options) => {
    this.requests.push(request);
    await this.before?.(request);
    return this.#real.render(request, options);
  };

  count(namespace: string): number {
    return this.requests.filter(({ helm }) => helm?.namespace === namespace).length;
  }
}

/** Pushes charts to every cluster, into the namespace of the Bundle's name. */
export function chartsOn(fleet: Fleet) {
  const keyOf = (bundle: string) => ({ namespace: 'kubeferry', bundle });
  const inputOf = (name: string, files: ChartFiles, helm: Any, spec: Any) => async () => {
    const tree = treeOf(
      Object.fromEntries(Object.entries(chartOf(files)).map(([path, text]) => [`app/${path}`, text])),
    );
    const targets = { clusterSelector: {}, namespace: name };
    return {
      chart: { archive: await packTree(tree), name: 'app', version: '1.0.0' },
      file: { origin: 'a test', spec: { sources: [{ helm }], targets, rollout: { maxUnavailable: '100%' }, ...spec } },
    };
  };
  const charts = {
    async push(name: string, files: ChartFiles, helm: Any = {}, spec: Any = {}, request: Any = {}): Promise<Any> {
      const result = await push(fleet.hub.client, keyOf(name), request, inputOf(name, files, helm, spec));
      await result.cleanup;
      return result;
    },
    async deliver(name: string, files: ChartFiles, helm: Any = {}, spec: Any = {}, request: Any = {}): Promise<Any> {
      await charts.push(name, files, helm, spec, request);
      return fleet.reaches(name, 'Ready', 'Ready');
    },
    diff(name: string, files: ChartFiles, helm: Any = {}, spec: Any = {}): Promise<Any> {
      const noEks = () => () => Promise.reject(new Error('there is no EKS here'));
      return diffBundle(fleet.hub.client, noEks, keyOf(name), {}, inputOf(name, files, helm, spec), localRenderer());
    },
    async failure(name: string, cause: RegExp): Promise<string> {
      const fails = (found: Any) =>
        conditionOf(found).reason === 'SourceError' && cause.test(conditionOf(found).message);
      return conditionOf(await fleet.when(name, fails)).message;
    },
    stored: (name: string, holds = 'rendering'): Promise<Any[]> =>
      fleet.hub.list(secret('kubeferry', '', {}), `kubeferry.dev/bundle=${name},kubeferry.dev/holds in (${holds})`),
  };
  return charts;
}
