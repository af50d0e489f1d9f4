import { setTimeout as sleep } from 'node:timers/promises';
import pMap from 'p-map';
import type { Any } from '../support/cluster.ts';
import { conditionOf } from '../support/fleet.ts';
import { binding, bundle, configMap } from '../support/objects.ts';
import { contest, median, ms, table, target, timed } from './measure.ts';
import type { Settings } from './peers.ts';
import { Rig } from './rig.ts';

export const yamlOf = (objects: Any[]) => objects.map((one) => `---\n${JSON.stringify(one)}\n`).join('');
export const range = (count: number) => [...Array(count).keys()];

export async function chain({ rounds }: Settings): Promise<void> {
  await Rig.with(1, async (rig) => {
    await rig.run();
    const converge = async () => {
      const name = rig.name('chain');
      const link = (n: number) =>
        bundle(`${name}-${n}`, {
          sources: [{ manifests: [configMap('default', `${name}-${n}`)] }],
          targets: { clusterNames: ['c0'] },
          dependsOn: n > 0 ? [{ bundle: `${name}-${n - 1}` }] : [],
        });
      await sleep(300);
      // Last link first, so that each has to be woken.
      const time = await timed(async () => {
        for (const n of range(10).reverse()) await rig.hub.apply(link(n));
        await rig.applied(`${name}-9`);
      });
      return { time };
    };
    const time = (await contest(rounds, { converge })).of('converge time');
    console.log('\n### A dependency chain\n');
    target('ten Bundles converge', ms(time), '2 s', time <= 2000);
  });
}

/** Sets a case up, and gives the step to time. */
type Feature = (rig: Rig, name: string, size: number) => Promise<() => Promise<unknown>>;

function change(before: (ns: string, n: number) => Any, after: (ns: string, n: number) => Any, spec?: Any): Feature {
  return async (rig, name, size) => {
    const [old, next] = [before, after].map((make) =>
      yamlOf([configMap(name, 'stays'), ...range(size).flatMap((n) => make(name, n) ?? [])]),
    ) as [string, string];
    await rig.deliver(name, old, spec);
    return () => rig.writeSources(name, next, old).then(() => rig.applied(name, 2));
  };
}

const plain = (ns: string, n: number) => configMap(ns, `c${n}`);
const none = () => undefined;

const FEATURES: Record<string, Feature> = {
  'Create ConfigMaps': change(none, plain),
  'Create them from templates': change(none, (ns, n) =>
    configMap(ns, `c${n}`, { key: `{{ferry cluster.name + '-' + string(${n} * 2) }}` }),
  ),
  'Create them through an override': change(none, plain, {
    overrides: [{ target: { kind: 'ConfigMap' }, patch: { data: { extra: 'x' } } }],
  }),
  'Update them': change(plain, (ns, n) => configMap(ns, `c${n}`, { key: 'new' })),
  'Prune them': change(plain, none, { policy: { maxPrune: '100%' } }),
  'Adopt them': async (rig, name, size) => {
    await pMap(range(size), (n) => rig.target.apply(plain(name, n), 'kubectl'), { concurrency: 32 });
    return change(none, plain)(rig, name, size);
  },
  'Recreate RoleBindings': change(
    (ns, n) => binding(ns, `b${n}`, 'view'),
    (ns, n) => binding(ns, `b${n}`, 'edit'),
  ),
  'Copy one object to namespaces': async (rig, name, size) => {
    await rig.namespaces(
      range(size).map((n) => `${name}-${n}`),
      undefined,
      { team: name },
    );
    return () =>
      rig.deliver(name, yamlOf([configMap(undefined, 'copy')]), {
        targets: { clusterNames: ['c0'], namespaceSelector: { matchLabels: { team: name } } },
      });
  },
};

async function rollOut(rig: Rig, name: string, size: number): Promise<number> {
  await pMap(
    range(size),
    (n) => rig.join(`${name}-${n}`, rig.target.plane.kubeconfig, { fleet: name }, { stateNamespace: `${name}-${n}` }),
    {
      concurrency: 8,
    },
  );
  const yaml = (value: number) => yamlOf([configMap('default', '{{ferry cluster.name }}', { value: `${value}` })]);
  await rig.deliver(name, yaml(1), { targets: { clusterSelector: { matchLabels: { fleet: name } } } });
  const all: number[] = [];
  for (const revision of [2, 3, 4]) {
    await sleep(500);
    all.push(
      await timed(async () => {
        await rig.writeSources(name, yaml(revision), yaml(revision - 1));
        await rig.when(
          name,
          (found) => conditionOf(found, 'Ready')?.status === 'True' && found.status.revision === revision,
        );
      }),
    );
  }
  return median(all);
}

export async function features(): Promise<void> {
  await Rig.with(1, async (rig) => {
    await rig.run();
    const measure = async (feature: Feature, size: number): Promise<string> => {
      const all: number[] = [];
      for (const _ of range(3)) {
        const name = rig.name('f');
        await rig.namespaces([name]);
        const step = await feature(rig, name, size);
        await sleep(300);
        all.push(await timed(step));
      }
      return ms(median(all));
    };
    const rows: string[][] = [];
    for (const [what, feature] of Object.entries(FEATURES))
      rows.push([what, await measure(feature, 10), await measure(feature, 1000)]);
    table('Features, until Applied, medians of 3', ['', '10', '1,000'], rows);
    table(
      'A rollout at 25% a step, until Ready',
      ['10 clusters', '100 clusters'],
      [[ms(await rollOut(rig, 'ten', 10)), ms(await rollOut(rig, 'hundred', 100))]],
    );
  });
}
