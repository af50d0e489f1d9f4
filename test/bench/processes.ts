import { statSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import pMap from 'p-map';
import { VARIABLE } from '../../lib/aws/settings.ts';
import { CASES, hasCases } from '../support/cases.ts';
import { bundle, configMap } from '../support/objects.ts';
import { command, contest, ms, Samples, table, target, timed, times } from './measure.ts';
import type { Settings } from './peers.ts';
import { BIN, Rig } from './rig.ts';
import { workload } from './workload.ts';

const timedRun = (run: () => Promise<unknown>) => async () => ({ time: await timed(run) });
const bareNode = timedRun(() => command(process.execPath, ['-e', '']));

/** On a fresh cluster kubectl needs the CRDs first, and established, as the project's own instructions say. */
async function withKubectl(rig: Rig, folder: string, isFresh: boolean): Promise<unknown> {
  const kubectl = (...args: string[]) => rig.peer('kubectl', args, rig.targets[1]!.plane.kubeconfigPath);
  if (!isFresh) return kubectl('apply', '--server-side', '-f', join(folder, 'setup'), '-f', folder);
  await kubectl('apply', '--server-side', '-f', join(folder, 'setup'));
  await kubectl('wait', '--for', 'condition=Established', '--all', 'customresourcedefinition');
  return kubectl('apply', '--server-side', '-f', folder);
}

export async function prometheus({ rounds, seed }: Settings): Promise<void> {
  if (!hasCases) return console.log('\nkube-prometheus is not beside the repository, and is left out.');
  const samples = new Samples();
  for (let round = 0; round < Math.min(3, rounds); round++) {
    await Rig.with(2, async (rig) => {
      await rig.run();
      const warm = workload(seed, 'warm', 200);
      await rig.namespaces(warm.namespaces);
      await rig.deliver('warm', warm.yaml('v1'));
      await rig.peer(
        'kubectl',
        ['apply', '--server-side', '-f', rig.file('warm.yaml', warm.yaml('v1'))],
        rig.targets[1]!.plane.kubeconfigPath,
      );
      for (const version of ['v1', 'v2']) {
        const folder = join(CASES, 'apps/kube-prometheus', version);
        const runs = {
          push: () => rig.cli(['push', 'monitoring', '-f', folder, '--cluster', 'c0', '--wait', 'applied']),
          kubectl: () => withKubectl(rig, folder, version === 'v1'),
        };
        for (const name of round % 2 ? (['kubectl', 'push'] as const) : (['push', 'kubectl'] as const)) {
          // An API server works on its OpenAPI document for seconds after new CRDs.
          await sleep(4000);
          samples.add(`${name} ${version}`, await timed(runs[name]));
        }
      }
    });
  }
  const row = (name: string) => ['v1', 'v2'].map((version) => ms(samples.of(`${name} ${version}`)));
  table(
    'kube-prometheus, each round on fresh clusters',
    ['', 'v1', 'Then v2'],
    [
      ['kubeferry push --wait applied', ...row('push')],
      ['kubectl apply --server-side, CRDs first', ...row('kubectl')],
    ],
  );
  for (const version of ['v1', 'v2']) {
    const ratio = samples.of(`kubectl ${version}`) / samples.of(`push ${version}`);
    target(`${version} against kubectl`, times(ratio), 'ahead', ratio > 1);
  }
  return undefined;
}

export async function commands({ rounds, seed }: Settings): Promise<void> {
  await Rig.with(1, async (rig) => {
    await rig.run();
    const [ours, theirs] = [workload(seed, 'ours', 500), workload(seed, 'theirs', 500)];
    await rig.namespaces([...ours.namespaces, ...theirs.namespaces]);
    await rig.cli([
      'push',
      'app',
      '-f',
      rig.file('ours.yaml', ours.yaml('v1')),
      '--cluster',
      'c0',
      '--wait',
      'applied',
    ]);
    await rig.peer('kubectl', ['apply', '--server-side', '-f', rig.file('theirs.yaml', theirs.yaml('v1'))]);
    const [ourFile, theirFile] = [rig.file('ours.yaml', ours.yaml('v2')), rig.file('theirs.yaml', theirs.yaml('v2'))];
    await sleep(500);
    const quick = await contest(rounds, {
      node: bareNode,
      help: timedRun(() => rig.cli(['--help'])),
      diff: timedRun(() => rig.cli(['diff', 'app', '-f', ourFile], [1])),
      kubectl: timedRun(() => rig.peer('kubectl', ['diff', '--server-side', '-f', theirFile], undefined, [1])),
    });

    await pMap(
      Array(100).keys(),
      (n) => rig.join(`f${n}`, rig.target.plane.kubeconfig, { fleet: 'yes' }, { stateNamespace: `f${n}` }),
      {
        concurrency: 8,
      },
    );
    for (let n = 0; n < 10; n++) {
      const sources = [{ manifests: [configMap('default', `b${n}-{{ferry cluster.name }}`)] }];
      await rig.hub.apply(
        bundle(`b${n}`, { sources, targets: { clusterSelector: { matchLabels: { fleet: 'yes' } } } }),
      );
      await rig.applied(`b${n}`);
    }
    await sleep(2000);
    const status = (await contest(rounds, { status: timedRun(() => rig.cli(['status'])) })).of('status time');
    const [node, help, diff, kubectl] = ['node', 'help', 'diff', 'kubectl'].map((name) => quick.of(`${name} time`)) as [
      number,
      number,
      number,
      number,
    ];
    table(
      'Commands, as whole processes',
      ['Command', 'Time'],
      [
        ['bare Node', ms(node)],
        ['kubeferry --help', ms(help)],
        ['kubeferry status, 1,001 Deliveries', ms(status)],
        ['kubeferry diff, 500 objects with one changed', ms(diff)],
        ['kubectl diff --server-side, the same', ms(kubectl)],
      ],
    );
    target('--help over bare Node', ms(help - node), '150 ms', help - node <= 150);
    target('status', ms(status), '1 s', status <= 1000);
    target('diff against kubectl', times(kubectl / diff), '3x', kubectl >= 3 * diff);
  });
}

export async function handlers({ rounds }: Settings): Promise<void> {
  const names = ['watch', 'place', 'apply', 'retry'];
  const settings = Object.values(VARIABLE).filter((name) => name !== VARIABLE.hubSecret);
  const env = { AWS_REGION: 'us-east-1', ...Object.fromEntries(settings.map((name) => [name, 'unused'])) };
  const fileOf = (name: string) => join(BIN, '../functions', name, 'index.mjs');
  const samples = await contest(rounds, {
    node: bareNode,
    ...Object.fromEntries(names.map((name) => [name, timedRun(() => command(process.execPath, [fileOf(name)], env))])),
  });
  const [sizes, loads] = [
    names.map((name) => statSync(fileOf(name)).size / 1e6),
    names.map((name) => samples.of(`${name} time`) - samples.of('node time')),
  ];
  table(
    'Handler bundles',
    ['Handler', 'Size', 'Load over bare Node'],
    names.map((name, n) => [name, `${sizes[n]!.toFixed(2)} MB`, ms(loads[n]!)]),
  );
  target('the largest', `${Math.max(...sizes).toFixed(2)} MB`, '2 MB', Math.max(...sizes) <= 2);
  target('the slowest', ms(Math.max(...loads)), '200 ms', Math.max(...loads) <= 200);
}
