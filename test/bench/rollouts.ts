import { conditionOf } from '../support/fleet.ts';
import { configMap } from '../support/objects.ts';
import { range, yamlOf } from './features.ts';
import { ms, table, target, timed, times } from './measure.ts';
import { Rig } from './rig.ts';
import { joinMany } from './scale.ts';

const SIZES = [10, 100];
const BUDGETS = ['25%', 1];

const yaml = (name: string, value: number) =>
  yamlOf([configMap('{{ferry cluster.name }}', name, { value: `${value}` })]);

/** One new revision of a Bundle that is Ready on every cluster, until it is Ready again and the functions are calm. */
async function costsOf(rig: Rig, size: number, maxUnavailable: string | number) {
  const name = rig.name('r');
  const targets = { clusterSelector: { matchLabels: { fleet: `of-${size}` } } };
  await rig.deliver(name, yaml(name, 1), { targets, rollout: { maxUnavailable } });
  const before = await rig.calm(4000);
  const time = await timed(async () => {
    await rig.writeSources(name, yaml(name, 2), yaml(name, 1));
    await rig.when(name, (found) => conditionOf(found, 'Ready')?.status === 'True' && found.status.revision === 2);
  });
  const after = await rig.calm(4000);
  const requests = after.requests - after.targetRequests - (before.requests - before.targetRequests);
  return { time, requests, bytes: after.hubBytes - before.hubBytes };
}

export async function rollouts(): Promise<void> {
  await Rig.with(1, async (rig) => {
    await rig.host();
    for (const size of SIZES)
      await joinMany(
        rig,
        range(size).map((n) => `m${size}-${n}`),
        { fleet: `of-${size}` },
      );
    for (const maxUnavailable of BUDGETS) {
      const all = [];
      for (const size of SIZES) all.push(await costsOf(rig, size, maxUnavailable));
      table(
        `A rollout with maxUnavailable: ${maxUnavailable} (one run)`,
        ['Clusters', 'Time', 'Hub requests', 'Hub traffic'],
        all.map(({ time, requests, bytes }, n) => [SIZES[n]!, ms(time), requests, `${(bytes / 1e6).toFixed(2)} MB`]),
      );
      for (const what of ['requests', 'bytes'] as const) {
        const growth = all[1]![what] / all[0]![what];
        target(`the growth in hub ${what} for 10x`, times(growth), '12x', growth <= 12);
      }
    }
  });
}
