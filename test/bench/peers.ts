import { dirname } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import pMap from 'p-map';
import { storedCredentials } from '../../lib/clusters/kubeconfig.ts';
import { KubeClient } from '../../lib/kube/client.ts';
import { objectsIn } from '../support/cluster.ts';
import { delayed } from './delay.ts';
import { contest, ms, type Samples, table, target, timed, times } from './measure.ts';
import { Rig } from './rig.ts';
import { type Workload, workload } from './workload.ts';

export interface Settings {
  rounds: number;
  seed: number;
}

const OBJECTS = 500;
/** Between steps, so that one's aftermath is not charged to the next. */
const REST_MS = 400;

export async function rested(work: () => Promise<unknown>): Promise<number> {
  await sleep(REST_MS);
  return timed(work);
}

/** Every contender gets the same objects in each round, in namespaces of its own. */
function sideBySide(rig: Rig, { rounds, seed }: Settings, kubeconfig: string): Promise<Samples> {
  const config = rig.file('target.kubeconfig', kubeconfig);
  const bare = new KubeClient(storedCredentials(kubeconfig, 'the target'));
  const entrant = (run: (name: string, work: Workload) => Promise<Record<string, number>>) => async (round: number) => {
    const name = rig.name('w');
    const work = workload(seed + round, name, OBJECTS);
    await rig.namespaces(work.namespaces);
    return run(name, work);
  };
  const twice = async (path: string, { yaml }: Workload, run: (file: string) => Promise<unknown>) => {
    const file = rig.file(path, yaml('v1'));
    const first = await rested(() => run(file));
    rig.file(path, yaml('v2'));
    return { first, change: await rested(() => run(file)) };
  };
  return contest(rounds, {
    api: entrant(async (name, { yaml, changing }) => {
      const [before, after] = [yaml('v1'), yaml('v2')];
      const first = await rested(() => rig.deliver(name, before));
      const stop = new AbortController();
      const changed = (await rig.follow(changing, stop.signal))((live) => live.metadata.annotations.version === 'v2');
      await sleep(REST_MS);
      const start = performance.now();
      const change = await timed(() => rig.writeSources(name, after, before).then(() => rig.applied(name, 2)));
      const object = (await changed) - start;
      stop.abort();
      return { first, change, object };
    }),
    push: entrant((name, work) =>
      twice(`${name}.yaml`, work, (file) =>
        rig.cli(['push', name, '-f', file, '--cluster', 'c0', '--wait', 'applied']),
      ),
    ),
    kubectl: entrant((name, work) =>
      twice(`${name}.yaml`, work, (file) => rig.peer('kubectl', ['apply', '--server-side', '-f', file], config)),
    ),
    helm: entrant((name, work) => {
      const chart = dirname(rig.file(`${name}/Chart.yaml`, `apiVersion: v2\nname: ${name}\nversion: 1.0.0\n`));
      return twice(`${name}/templates/all.yaml`, work, () =>
        rig.peer('helm', ['upgrade', '--install', name, chart, '-n', work.namespaces[0]!], config),
      );
    }),
    bare: entrant(async (_, { yaml }) => {
      const placed = await Promise.all(
        objectsIn(yaml('v1')).map(async (one) => [await rig.target.at(one), one] as const),
      );
      return { first: await rested(() => pMap(placed, ([at, one]) => bare.apply(at, one, {}), { concurrency: 32 })) };
    }),
  });
}

function show(title: string, samples: Samples): void {
  const row = (label: string, name: string) => [
    label,
    ms(samples.of(`${name} first`)),
    name === 'bare' ? '' : ms(samples.of(`${name} change`)),
  ];
  table(
    title,
    ['', 'First delivery', 'One object changed'],
    [
      row('kubeferry, YAML in a Secret, until Applied', 'api'),
      ['kubeferry, until the object itself changes', '', ms(samples.of('api object'))],
      row('kubeferry push --wait applied', 'push'),
      row('kubectl apply --server-side', 'kubectl'),
      row('helm upgrade --install', 'helm'),
      row('The limit: bare applies, 32 at a time', 'bare'),
    ],
  );
}

export async function peers(settings: Settings): Promise<void> {
  await Rig.with(1, async (rig) => {
    await rig.run();
    const samples = await sideBySide(rig, settings, rig.target.plane.kubeconfig);
    show(`${OBJECTS} objects to one cluster`, samples);
    const ahead = (what: string, ratio: number, goal: number) => target(what, times(ratio), `${goal}x`, ratio >= goal);
    const of = (name: string) => samples.of(name);
    ahead(
      'first delivery against the faster peer',
      Math.min(of('kubectl first'), of('helm first')) / of('api first'),
      2,
    );
    target(
      'first delivery against the limit',
      times(of('api first') / of('bare first')),
      'at most 1.5x',
      of('api first') <= 1.5 * of('bare first'),
    );
    ahead('one change against kubectl', of('kubectl change') / of('api change'), 10);
    ahead('push, first delivery, against kubectl', of('kubectl first') / of('push first'), 1.5);
    ahead('push, one change, against kubectl', of('kubectl change') / of('push change'), 3);
  });
}

export async function latency(settings: Settings): Promise<void> {
  await Rig.with(1, async (rig) => {
    const { kubeconfig, url } = rig.target.plane;
    const far = kubeconfig.replace(url, await delayed(url, 20));
    await rig.join('c0', far);
    await rig.host(20);
    show(
      `${OBJECTS} objects with 20 ms of added round trip to the target and the queues`,
      await sideBySide(rig, { ...settings, rounds: Math.min(3, settings.rounds) }, far),
    );
  });
}

export async function five({ rounds, seed }: Settings): Promise<void> {
  await Rig.with(5, async (rig) => {
    await rig.run();
    const entrant = (run: (name: string, yaml: string) => Promise<unknown>) => async (round: number) => {
      const name = rig.name('w');
      const { namespaces, yaml } = workload(seed + round, name, 100);
      await rig.namespaces(namespaces);
      return { first: await rested(() => run(name, yaml('v1'))) };
    };
    const samples = await contest(rounds, {
      api: entrant((name, yaml) => rig.deliver(name, yaml, { targets: { clusterSelector: {} } })),
      kubectl: entrant((name, yaml) => {
        const file = rig.file(`${name}.yaml`, yaml);
        return Promise.all(
          rig.targets.map(({ plane }) =>
            rig.peer('kubectl', ['apply', '--server-side', '-f', file], plane.kubeconfigPath),
          ),
        );
      }),
    });
    const [ours, theirs] = [samples.of('api first'), samples.of('kubectl first')];
    table('100 objects to five API servers', ['kubeferry', 'Five kubectl processes'], [[ms(ours), ms(theirs)]]);
    target('against kubectl', times(theirs / ours), '2x', theirs >= 2 * ours);
  });
}
