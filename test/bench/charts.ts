import { dirname } from 'node:path';
import { dump } from 'js-yaml';
import { secret } from '../support/objects.ts';
import { contest, ms, table, target, times } from './measure.ts';
import { rested, type Settings } from './peers.ts';
import { Rig } from './rig.ts';
import { joinMany } from './scale.ts';
import { workload } from './workload.ts';

const OBJECTS = 50;
const PER_CLUSTER = ['--set', 'cluster={{ferry cluster.name }}'];

/** Writes a chart in which one object has the value `cluster`, and one the value `version`. Gives its folder. */
function writeChart(rig: Rig, name: string, seed: number): string {
  const { objects, changing } = workload(seed, name, OBJECTS);
  changing.metadata.annotations.version = '{{ .Values.version }}';
  objects.find((one) => one !== changing).metadata.annotations = { cluster: '{{ .Values.cluster }}' };
  for (const [n, one] of objects.entries()) {
    one.metadata.namespace = '{{ .Release.Namespace }}';
    rig.file(`${name}/templates/${n}.yaml`, dump(one));
  }
  rig.file(`${name}/values.yaml`, 'version: v1\ncluster: any\n');
  return dirname(rig.file(`${name}/Chart.yaml`, `apiVersion: v2\nname: ${name}\nversion: 1.0.0\n`));
}

async function againstHelm(rig: Rig, { rounds, seed }: Settings): Promise<void> {
  await rig.run();
  const entrant =
    (run: (name: string, chart: string, values: string[]) => Promise<unknown>) => async (round: number) => {
      const name = rig.name('chart');
      const chart = writeChart(rig, name, seed + round);
      await rig.namespaces([name]);
      const first = await rested(() => run(name, chart, ['--set', 'version=v1']));
      return { first, change: await rested(() => run(name, chart, ['--set', 'version=v2'])) };
    };
  const samples = await contest(rounds, {
    push: entrant((name, chart, values) => {
      const where = ['--all-clusters', '--target-namespace', name, '--bundle', rig.file('all.yaml', ALL_AT_ONCE)];
      return rig.cli(['push', name, '--chart', chart, ...values, ...PER_CLUSTER, ...where, '--wait', 'applied']);
    }),
    helm: entrant((name, chart, values) =>
      Promise.all(
        rig.targets.map(({ plane }, n) => {
          const args = ['upgrade', '--install', name, chart, '-n', name, ...values, '--set', `cluster=c${n}`];
          return rig.peer('helm', args, plane.kubeconfigPath);
        }),
      ),
    ),
  });
  table(
    `A chart of ${OBJECTS} objects, with values for each cluster, to ten API servers`,
    ['', 'First delivery', 'One object changed'],
    [
      ['kubeferry push --chart', ms(samples.of('push first')), ms(samples.of('push change'))],
      ['Ten helm upgrade --install', ms(samples.of('helm first')), ms(samples.of('helm change'))],
    ],
  );
  for (const [what, goal] of [
    ['first', 2],
    ['change', 3],
  ] as const) {
    const ratio = samples.of(`helm ${what}`) / samples.of(`push ${what}`);
    target(`${what}, against Helm`, times(ratio), `${goal}x`, ratio >= goal);
  }
}

/** Helm's ten processes do not take turns either. */
const ALL_AT_ONCE = dump({
  apiVersion: 'kubeferry.dev/v1alpha1',
  kind: 'Bundle',
  spec: { rollout: { maxUnavailable: '100%' } },
});

/** The clusters share one API server, so the Bundles only report. */
async function storage(rig: Rig, { seed }: Settings): Promise<void> {
  await joinMany(
    rig,
    Array.from({ length: 100 }, (_, n) => `m${n}`),
  );
  await rig.run();
  const report = rig.file('report.yaml', ALL_AT_ONCE.replace('spec:', 'spec:\n  mode: Report'));
  const store = async (name: string, values: string[]) => {
    const chart = writeChart(rig, name, seed);
    await rig.cli(['push', name, '--chart', chart, ...values, '-l', 'fleet=yes', '--bundle', report]);
    await rig.when(name, (found) =>
      found?.status?.conditions?.some(({ message }) => /Report mode.*100 of 100/.test(message)),
    );
    const selector = `kubeferry.dev/bundle=${name},kubeferry.dev/holds=rendering`;
    const stored = await rig.hub.list(secret('kubeferry', '', {}), selector);
    const data = stored.flatMap((one) => Object.values<string>(one.data ?? {}));
    return { renderings: stored.length, bytes: data.reduce((sum, text) => sum + Buffer.byteLength(text, 'base64'), 0) };
  };
  const [same, distinct] = [await store('same', []), await store('distinct', PER_CLUSTER)];
  table(
    'The same chart for 100 clusters',
    ['Values', 'Secrets with renderings', 'Bytes of data'],
    [
      ['The same', same.renderings, same.bytes],
      ['Distinct', distinct.renderings, distinct.bytes],
    ],
  );
  target(
    'stored for distinct values',
    times(distinct.bytes / same.bytes),
    'at most 3x',
    distinct.bytes <= 3 * same.bytes,
  );
}

export async function charts(settings: Settings): Promise<void> {
  await Rig.with(10, (rig) => againstHelm(rig, settings));
}

export async function renderings(settings: Settings): Promise<void> {
  await Rig.with(1, (rig) => storage(rig, settings));
}
