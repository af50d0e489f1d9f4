import { setTimeout as sleep } from 'node:timers/promises';
import { bundle } from '../support/objects.ts';
import { yamlOf } from './features.ts';
import { median, ms, percentile, table, target } from './measure.ts';
import type { Settings } from './peers.ts';
import { type Counts, Rig } from './rig.ts';
import { workload } from './workload.ts';

const OBJECTS = 500;

export async function drift({ seed }: Settings): Promise<void> {
  await Rig.with(1, async (rig) => {
    await rig.run();
    const { namespaces, objects } = workload(seed, 'drift', OBJECTS);
    const victims = objects.slice(0, 80);
    for (const one of victims) one.metadata.annotations = { state: 'wanted' };
    await rig.namespaces(namespaces);
    await rig.deliver('drift', yamlOf(objects));
    const taken: Record<string, number[]> = { edited: [], deleted: [] };
    for (const [n, one] of victims.entries()) {
      // The kinds take turns, four to a round.
      const how = n % 8 < 4 ? 'edited' : 'deleted';
      const stop = new AbortController();
      const repaired = (await rig.follow(one, stop.signal))((live) => live?.metadata.annotations.state === 'wanted');
      await sleep((n * 37) % 150);
      const start = performance.now();
      await (how === 'deleted'
        ? rig.target.delete(one)
        : rig.target.patch(one, { metadata: { annotations: { state: 'drift' } } }));
      taken[how]!.push((await repaired) - start);
      stop.abort();
    }
    const rows = Object.entries(taken).map(([how, all]) => [how, ms(median(all)), ms(percentile(all, 0.95))]);
    table(`Drift repaired in a Bundle of ${OBJECTS}, 40 times each`, ['Object', 'Median', 'p95'], rows);
    const worst = Math.max(...Object.values(taken).map((all) => percentile(all, 0.95)));
    target('p95', ms(worst), '250 ms', worst <= 250);
  });
}

export async function requests({ seed }: Settings): Promise<void> {
  await Rig.with(1, async (rig) => {
    const { namespaces, yaml } = workload(seed, 'count', OBJECTS);
    const rows: (string | number)[][] = [];
    const count = async (what: string, work: () => Promise<unknown>, isCold = false): Promise<Counts> => {
      const before = isCold ? undefined : await rig.calm();
      await work();
      const after = await rig.calm();
      const used = Object.fromEntries(
        Object.entries(after).map(([name, value]) => [name, value - (before?.[name as keyof Counts] ?? 0)]),
      ) as Counts;
      rows.push([
        what,
        used.targetRequests,
        (used.targetRequests / OBJECTS).toFixed(2),
        used.requests - used.targetRequests,
        used.writes,
        used.messages,
      ]);
      return used;
    };
    await rig.namespaces(namespaces);
    await rig.host();
    await count('First delivery', () => rig.deliver('count', yaml('v1')));
    await count('One object changed', () =>
      rig.writeSources('count', yaml('v2'), yaml('v1')).then(() => rig.applied('count', 2)),
    );
    await count('Ten seconds at rest', () => sleep(10_000));
    await rig.stopPipeline();
    const cold = await count('Cold start, until all is checked', () => rig.host(), true);
    const sync = { metadata: { annotations: { 'kubeferry.dev/sync': 'now' } } };
    await count('Then a pass by a cold apply function', () => rig.hub.patch(bundle('count'), sync));
    table(
      `Requests for ${OBJECTS} objects, watches apart`,
      ['', 'To the target', 'Per object', 'To the hub', 'Writes', 'Messages'],
      rows,
    );
    target(
      'a cold start',
      `${cold.requests} requests, ${cold.writes} writes`,
      '15 requests, no writes',
      cold.requests <= 15 && cold.writes === 0,
    );
  });
}
