import { expect, test } from 'vitest';
import { pathOf } from '../../lib/kube/paths.ts';
import { Cluster } from '../support/cluster.ts';
import { configMap, namespace } from '../support/objects.ts';
import { usePlane } from '../support/planes.ts';

const plane = usePlane();

test('a dry-run client changes nothing, whatever it is asked to send', async () => {
  const cluster = new Cluster(plane);
  const [stored, created] = [await cluster.apply(configMap('default', 'stored')), configMap('default', 'created')];
  const home = await cluster.apply(namespace('home'));
  const at = await cluster.at(stored);
  const data = { key: 'changed' };
  const client = cluster.client.dryRun();
  expect((await client.create(at, created)).metadata.uid).toBeDefined();
  expect((await client.update(at, { ...stored, data })).data).toEqual(data);
  expect((await client.apply(at, configMap('default', 'stored', data), stored.metadata)).data).toEqual(data);
  expect((await client.mergePatch(at, { data }, stored.metadata, { dryRun: false })).data).toEqual(data);
  const conditions = [{ type: 'Tried', status: 'True' }];
  expect(await client.writeStatus(await cluster.at(home), home, { phase: 'Active', conditions })).toBe(true);
  await client.delete(at, stored.metadata);
  await client.request('DELETE', pathOf(at));
  expect([await cluster.get(stored), await cluster.get(home), await cluster.get(created)]).toEqual([
    stored,
    home,
    undefined,
  ]);
  cluster.client.close();
});
