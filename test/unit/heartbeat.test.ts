import { expect, it } from 'vitest';
import { heartbeatLease, parseHeartbeat } from '../../lib/api/heartbeat.ts';

const heartbeat = { shard: 2, shards: 3, holder: 'run', startedAt: 1000, renewedAt: 61_500 };

it('writes a Lease with the microsecond times that the API server requires, and reads it back', () => {
  const lease = heartbeatLease(heartbeat);
  expect(lease).toEqual({
    apiVersion: 'coordination.k8s.io/v1',
    kind: 'Lease',
    metadata: { name: 'kubeferry-watch-2', annotations: { 'kubeferry.dev/shards': '3' } },
    spec: {
      holderIdentity: 'run',
      acquireTime: '1970-01-01T00:00:01.000000Z',
      renewTime: '1970-01-01T00:01:01.500000Z',
      leaseDurationSeconds: 180,
    },
  });
  expect(parseHeartbeat(lease)).toEqual({ ...heartbeat, expiresAt: 241_500 });
});

it.each(['other', 'kubeferry-watch-', 'kubeferry-watch-1x', 'kubeferry-watch--1'])('ignores the Lease %s', (name) => {
  expect(parseHeartbeat({ metadata: { name } })).toBeUndefined();
});

it.each([
  ['many', 1],
  ['1000000', 240],
])('takes a shard count of %s for %i', (count, shards) => {
  const metadata = { name: 'kubeferry-watch-0', annotations: { 'kubeferry.dev/shards': count } };
  expect(parseHeartbeat({ metadata })).toMatchObject({ shards, renewedAt: 0 });
});
