import { range } from './features.ts';
import { median, ms, table, target, timed } from './measure.ts';
import type { Settings } from './peers.ts';
import { Rig } from './rig.ts';
import { FLEET, joinMany, threeObjects } from './scale.ts';

const QUERIES = ['images', 'clusters', 'status --cluster m0'];

/** The targets are stopped first, so that no query can have dialled one. `QUERY_FLEET=4x2` tries it on a small fleet. */
export async function queries({ rounds }: Settings): Promise<void> {
  const [clusters, bundles] = (process.env.QUERY_FLEET ?? '100x20').split('x').map(Number) as [number, number];
  await Rig.with(2, async (rig) => {
    await rig.host();
    const names = range(clusters).map((n) => `m${n}`);
    await joinMany(rig, names);
    for (const n of range(bundles)) await rig.deliver(`b${n}`, threeObjects(`b${n}`), FLEET);
    await rig.calm(1500);
    await rig.stopPipeline();
    await Promise.all(rig.targets.map(({ plane }) => plane.stop()));
    const { items } = JSON.parse(await rig.cli(['images', '-o', 'json']));
    if (items.length !== clusters * bundles) throw new Error(`images lists ${items.length} of ${clusters * bundles}`);

    const medians: number[] = [];
    for (const query of QUERIES) {
      const times: number[] = [];
      for (const _ of range(rounds)) times.push(await timed(() => rig.cli(query.split(' '))));
      medians.push(median(times));
    }
    const rows = QUERIES.map((query, index) => [`kubeferry ${query}`, ms(medians[index]!)]);
    table(`Queries on ${clusters} clusters with ${bundles} Bundles each`, ['', 'Whole process'], rows);
    target('the slowest query', ms(Math.max(...medians)), '2,000 ms', Math.max(...medians) <= 2000);
  });
}
