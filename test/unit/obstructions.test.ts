import { expect, test } from 'vitest';
import { bindsOnlyOthers, serviceAccountNames } from '../../lib/engine/plan/bindings.ts';
import { findHolder } from '../../lib/engine/plan/obstructions.ts';
import { refOf } from '../../lib/kube/objects.ts';
import type { Any } from '../support/cluster.ts';
import { entry } from '../support/engine.ts';
import { binding, configMap, deployment, object } from '../support/objects.ts';

const service = (name: string, nodePort: number) =>
  object('v1', 'Service', name, { spec: { ports: [{ nodePort }] } }, 'ns');
const priority = (name: string) => object('scheduling.k8s.io/v1', 'PriorityClass', name);
const dropped = [
  service('web', 30_001),
  service('api', 30_002),
  configMap('other', 'far'),
  configMap('ns', 'near'),
  deployment('ns', 'old'),
  priority('low'),
];

test.each<[Any, string, string | undefined]>([
  [service('new', 30_002), 'provided port is already allocated', 'api'],
  [service('new', 30_003), 'provided port is already allocated', undefined],
  [configMap('ns', 'new'), 'exceeded quota: q, requested: configmaps=1', 'near'],
  [deployment('ns', 'new'), 'pods cannot be made: exceeded quota: q', 'old'],
  [deployment('ns', 'new'), '0 of 1 replicas are available', undefined],
  [priority('new'), 'PriorityClass low is already marked as default. Only one default can exist', 'low'],
  [priority('new'), 'PriorityClass lower is already marked as default', undefined],
])('finds the dropped object behind a message (%#)', (successor, message, expected) => {
  const holder = findHolder(
    dropped.map((one) => ({ object: one })),
    { ref: refOf(successor), object: successor, message },
  );
  expect(holder?.object.metadata.name).toBe(expected);
});

test.each<[Any, boolean]>([
  [{ kind: 'User', name: 'someone' }, true],
  [{ kind: 'ServiceAccount', name: 'delivered', namespace: 'elsewhere' }, true],
  [{ kind: 'ServiceAccount', name: 'delivered' }, false],
  [{ kind: 'ServiceAccount', name: 'default', namespace: 'apps' }, false],
  [{ kind: 'User', name: 'system:serviceaccount:ns:delivered' }, false],
  [{ kind: 'Group', name: 'system:serviceaccounts:apps' }, false],
])('a binding of %j is not needed by the pods of the Bundle: %s', (subject, expected) => {
  const accounts = () =>
    serviceAccountNames(
      [entry({ kind: 'ServiceAccount', name: 'delivered' })],
      [{ namespace: 'apps', object: deployment(undefined, 'web') }],
    );
  expect(bindsOnlyOthers(binding('ns', 'b', 'view', [subject]), accounts)).toBe(expected);
});
