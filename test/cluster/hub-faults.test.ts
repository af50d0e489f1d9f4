import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from 'vitest';
import { until } from '../support/cluster.ts';
import { bundle, configMap, deployment, targetCluster } from '../support/objects.ts';
import type { ProxiedRequest } from '../support/proxy.ts';
import { useFleet } from '../support/use-fleet.ts';

const fleet = useFleet({ sweepMs: 3000 });
const source = (ns: string, value: string) =>
  configMap('kubeferry', ns, {
    'a.json': JSON.stringify(configMap(ns, 'c', { value })),
    'b.json': JSON.stringify(deployment(ns, 'web')),
  });

async function deliveredFromSource(): Promise<string> {
  const ns = await fleet.scratch();
  await fleet.hub.apply(source(ns, '1'));
  await fleet.hub.apply(bundle(ns, { sources: [{ configMapRef: { name: ns } }], targets: { clusterNames: ['a'] } }));
  await fleet.reaches(ns, 'Applied');
  await fleet.settled();
  return ns;
}

describe('a hub', () => {
  it('whose cached history lags behind a pass that was cut short sends no cluster back', async () => {
    const ns = await deliveredFromSource();
    const { proxy, client } = fleet.hub;
    const isHistory = ({ query }: ProxiedRequest) =>
      query.resourceVersion === '0' && query.labelSelector?.includes('revision-part');
    const { path, query, headers } = proxy.requests.findLast(isHistory)!;
    const stale = await client.request('GET', `${path}?${new URLSearchParams(query)}`, { accept: headers.accept });
    proxy.requests.length = 0;
    fleet.messages.length = 0;
    let lagging: number | undefined;
    proxy.intercept(async (request) => {
      if (lagging === undefined && request.path.endsWith(`/bundles/${ns}/status`)) {
        // The status write loses a race, with the roll-up queued ahead of the pass that would repeat it.
        await until('the roll-up', () => fleet.messages.some((body) => body.includes('"status"')));
        await sleep(100);
        await fleet.hub.patch(bundle(ns), { metadata: { labels: { touched: 'yes' } } });
        lagging = 1;
      } else if (lagging && isHistory(request)) {
        lagging--;
        return { status: 200, body: stale };
      }
    });
    await fleet.hub.apply(source(ns, '2'));
    await fleet.when(ns, ({ status }) => status.lastAppliedRevision === 2);
    const handedOut = proxy.requests.filter((one) => one.isWrite && /deliveries\/[^/]+$/.test(one.path));
    expect([lagging, handedOut.map(({ body }) => JSON.parse(body).spec.revision)]).toEqual([0, [2]]);
  });

  it.each([
    ['cluster', /\/targetclusters\/a$/],
    ['Deliveries', /\/deliveries$/],
  ])("that answers for a deleted Bundle's %s with a bare 404 still has its objects pruned", async (_, pattern) => {
    const ns = await deliveredFromSource();
    let blows = 2;
    fleet.hub.proxy.intercept(({ path, isWatch }) =>
      !isWatch && pattern.test(path) && blows-- > 0 ? { status: 404, body: '404 page not found' } : undefined,
    );
    await fleet.remove(ns);
    expect([blows < 0, await fleet.target.get(configMap(ns, 'c'))]).toEqual([true, undefined]);
  });

  it('that stalls a read holds a pass up only until its deadline', async () => {
    const ns = await deliveredFromSource();
    let stalls = 1;
    fleet.hub.proxy.intercept(({ path }) => (path.endsWith(`/configmaps/${ns}`) && stalls-- > 0 ? 'hang' : undefined));
    await fleet.hub.apply(source(ns, '2'));
    await until('the edit', async () => (await fleet.target.get(configMap(ns, 'c'))).data.value === '2', 40_000);
    expect(stalls).toBeLessThan(0);
  });
});

it("follows a source's edit whose messages are lost, though roll-ups go on without reading it", async () => {
  let lost = 0;
  const loseEdits = (next) => (args) => {
    const Entries = args.input.Entries?.filter(({ MessageBody }) => !MessageBody?.includes('"source"'));
    lost += Entries ? args.input.Entries.length - Entries.length : 0;
    return Entries?.length === 0 ? { output: {} } : next({ ...args, input: { ...args.input, Entries } });
  };
  await fleet.pause();
  await fleet.replaceQueues();
  fleet.queues.client.middlewareStack.add(loseEdits, { step: 'initialize' });
  await fleet.resume();
  const ns = await deliveredFromSource();
  await fleet.hub.apply(source(ns, '2'));
  await fleet.target.makeAvailable(deployment(ns, 'web'));
  await fleet.hub.patch(targetCluster('a'), { metadata: { labels: { touched: ns } } });
  await fleet.when(ns, ({ status }) => status.lastAppliedRevision === 2);
  expect([lost > 0, (await fleet.target.get(configMap(ns, 'c'))).data]).toEqual([true, { value: '2' }]);
});
