import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { TARGET_CLUSTERS } from '../../lib/api/resources.ts';
import { type Any, until } from '../support/cluster.ts';
import { conditionOf } from '../support/fleet.ts';
import { bundle, configMap } from '../support/objects.ts';
import { blackHole } from './delay.ts';
import { range, yamlOf } from './features.ts';
import { median, ms, table, target, timed, times } from './measure.ts';
import { Rig } from './rig.ts';
import { FLEET, joinMany, threeObjects } from './scale.ts';

const names = range(100).map((n) => `m${n}`);

/** The median time for a new Bundle to be applied on `applied` clusters. */
async function spread(rig: Rig, rounds: number, applied: number, spec: Any = FLEET): Promise<number> {
  const all: number[] = [];
  for (const _ of range(rounds)) {
    const name = rig.name('s');
    await rig.calm();
    all.push(
      await timed(async () => {
        await rig.hub.apply(bundle(name, { sources: await rig.writeSources(name, threeObjects(name)), ...spec }));
        await rig.when(name, (found) => found?.status.clusters?.applied === applied);
      }),
    );
  }
  return median(all);
}

async function catchUp(rig: Rig): Promise<void> {
  const yaml = (n: number) => yamlOf([configMap('default', 'probe', { n: `${n}` })]);
  let revision = 1;
  const change = () =>
    timed(() =>
      rig.writeSources('probe', yaml(revision + 1), yaml(revision++)).then(() => rig.applied('probe', revision)),
    );
  await rig.deliver('probe', yaml(1));
  const [usual, beside, cold]: [number[], number[], number[]] = [[], [], []];
  for (const n of range(7)) {
    await rig.calm();
    usual.push(await change());
    await rig.calm();
    rig.toggleSuccessor();
    // Spread over the whole catch-up, which takes twelve seconds.
    await sleep(n * 1500);
    beside.push(await change());
    rig.toggleSuccessor();
  }
  for (const _ of range(7)) {
    await rig.calm();
    await rig.stopPipeline();
    await rig.host();
    cold.push(await change());
  }
  await rig.calm();
  await rig.stopPipeline();
  await rig.host();
  const { writes, messages, peakMiB, descriptors } = await rig.calm(1500);
  for (const [what, during] of [
    ['a change as a new watcher catches up on 1,000 Deliveries', beside],
    ['the same when all functions have just started', cold],
  ] as const) {
    const ratio = median(during) / median(usual);
    target(
      what,
      `${ms(median(during))} against ${ms(median(usual))}, ${times(ratio)}; the slowest ${ms(Math.max(...during))} against ${ms(Math.max(...usual))}`,
      '2x',
      ratio <= 2,
    );
  }
  target('the catch-up itself', `${writes} writes, ${messages} messages`, 'no writes', writes === 0);
  target(
    'watching 100 clusters',
    `${Math.round(peakMiB)} MiB, ${descriptors} descriptors`,
    '1,024 MiB, 1,024 descriptors',
    peakMiB <= 1024 && descriptors <= 1024,
  );
}

export async function strain(): Promise<void> {
  await Rig.with(2, async (rig) => {
    await rig.host();
    await joinMany(rig, names);
    console.log('\n### 100 clusters, which share two API servers\n');
    const hundred = await spread(rig, 10, 100);
    target('three objects reach them all', ms(hundred), '3 s', hundred <= 3000);
    await catchUp(rig);

    const usual = await spread(rig, 3, 80, { targets: { clusterNames: names.slice(20) } });
    const hole = await blackHole();
    for (const name of names.slice(0, 20))
      await rig.join(
        name,
        `${rig.target.plane.kubeconfig.replace(rig.target.plane.url, hole)}\n# ${name}\n`,
        { fleet: 'yes' },
        { stateNamespace: name },
      );
    const unnoticed = await timed(async () => {
      await rig.hub.apply(
        bundle('early', { sources: await rig.writeSources('early', threeObjects('early')), ...FLEET }),
      );
      await rig.when('early', (found) => found?.status.clusters?.applied === 80);
    });
    await until(
      'the verdicts',
      async () =>
        (await rig.hub.client.list(TARGET_CLUSTERS)).filter((one) => conditionOf(one, 'Reachable')?.status === 'False')
          .length === 20,
    );
    await sleep(2000);
    const known = await spread(rig, 3, 80);
    target(
      '80 converge while 20 have just begun to hang',
      `${ms(unnoticed)} against ${ms(usual)}, ${times(unnoticed / usual)}`,
      '1.5x',
      unnoticed <= 1.5 * usual,
    );
    target(
      '80 converge while 20 are known to hang',
      `${ms(known)}, ${times(known / usual)}`,
      '1.5x',
      known <= 1.5 * usual,
    );
  });
}

export async function limits(): Promise<void> {
  await Rig.with(1, async (rig) => {
    await rig.host();
    const objects = range(10_000).map((n) =>
      configMap('default', `c${n}`, { text: randomBytes(24).toString('hex').repeat(134) }),
    );
    const push = () =>
      timed(() =>
        rig.cli([
          'push',
          'limit',
          '-f',
          rig.file('limit.yaml', yamlOf(objects)),
          '--cluster',
          'c0',
          '--wait',
          'applied',
        ]),
      );
    const first = await push();
    await rig.calm();
    objects[5000].data.text = 'changed';
    const change = await push();
    const size = `${(yamlOf(objects).length / 2 ** 20).toFixed(1)} MiB`;
    table(
      'A Bundle at the limits (one run)',
      ['Objects', 'Size', 'First push', 'One changed', 'Peak memory, all functions'],
      [['10,000', size, ms(first), ms(change), `${Math.round((await rig.calm()).peakMiB)} MiB`]],
    );
  });
}
