import { afterAll, expect, it } from 'vitest';
import { Clusters } from '../../lib/clusters/clusters.ts';
import { KubeClient } from '../../lib/kube/client.ts';
import { UnreachableError } from '../../lib/kube/errors.ts';

const unused = () => Promise.reject(new Error('connecting must send no request'));
const clusters = new Clusters(new KubeClient(unused), () => unused);
afterAll(() => clusters.close());

it('gives the hub for a cluster that says it is the hub', async () => {
  expect(await clusters.connect({ spec: { hub: true } })).toBe(clusters.hub);
});

it('gives an EKS cluster a connection of its own, and reuses it', async () => {
  const spec = { eks: { name: 'prod', region: 'eu-west-1' } };
  const connection = await clusters.connect({ spec });
  expect(connection).not.toBe(clusters.hub);
  expect(connection).not.toBeInstanceOf(UnreachableError);
  expect(await clusters.connect({ spec })).toBe(connection);
});

it.each([{}, { hub: false }, { tunnel: { name: 'edge' } }])(
  'does not take a cluster with the spec %j for the hub',
  async (spec) => {
    const result = await clusters.connect({ spec });
    expect(result).toBeInstanceOf(UnreachableError);
    expect(result).toMatchObject({ reason: 'Credentials', message: expect.stringContaining('sets none of') });
  },
);
