import { describe, expect, it } from 'vitest';
import { readInline } from '../../lib/manifests/read.ts';
import { rollbackEffects } from '../../lib/operations/rollback-effects.ts';
import { newSnapshot, partsOf } from '../../lib/revisions/snapshot.ts';
import { planRotation } from '../../lib/rotation/plan.ts';
import { refusalOf } from '../../lib/rotation/reach.ts';
import type { Any } from '../support/cluster.ts';
import { configMap, deployment, object, secret, targetCluster } from '../support/objects.ts';

const PASSWORD = '{{ferry inputs.db.password }}';
const clusters = [targetCluster('lab', { hub: true }, {}), targetCluster('prod', { hub: true }, { env: 'prod' })];
const login = secret('app', 'login', { password: PASSWORD });
const withEnv = (value: string) => deployment('app', 'web', {}, { env: [{ name: 'PASSWORD', value }] });
const pods = (metadata: Any) => ({ template: { metadata, spec: { containers: [] } } });
const checksum = { annotations: { sum: '{{ferry sha256(inputs.db.password) }}' } };

function snapshotOf(objects: Any[], inputs: Any, settings: Any = {}) {
  const manifests = readInline(objects, 'a test').map(({ manifest }) => manifest);
  return newSnapshot({ inputs, secretInputs: Object.keys(inputs), ...settings }, partsOf(manifests));
}

describe('a new password', () => {
  const override = (env: string) => ({
    overrides: [
      {
        clusterSelector: { matchLabels: { env } },
        target: { kind: 'Deployment' },
        patch: { metadata: { labels: { a: PASSWORD } } },
      },
    ],
  });

  it.each<[string, Any, string | undefined, Any?]>([
    ["a Secret's data", login, undefined],
    ["a ConfigMap's data", configMap('app', 'url', { url: `db://${PASSWORD}` }), undefined],
    ["a pod template's annotations", object('apps/v1', 'StatefulSet', 'db', { spec: pods(checksum) }), undefined],
    [
      "those of a CronJob's",
      object('batch/v1', 'CronJob', 'db', { spec: { jobTemplate: { spec: pods(checksum) } } }),
      undefined,
    ],
    [
      "a pod template's labels",
      object('apps/v1', 'StatefulSet', 'db', { spec: pods({ labels: { a: PASSWORD } }) }),
      'Revision',
    ],
    ["a Secret's annotations", object('v1', 'Secret', 'db', { metadata: checksum }), 'Revision'],
    ["a Secret's name", secret('app', `db-${PASSWORD}`, {}), 'Revision'],
    [
      'the data of another kind named Secret',
      object('example.com/v1', 'Secret', 'db', { data: { a: PASSWORD } }),
      'Revision',
    ],
    ['a container', withEnv(PASSWORD), 'Revision'],
    ['a container that reads only an unchanged key', withEnv('{{ferry inputs.db.user }}'), undefined],
    ['a container on one cluster', withEnv("{{ferry cluster.name == 'lab' ? inputs.db.password : '' }}"), 'Revision'],
    [
      'a container, by a key that only the cluster can supply',
      withEnv('{{ferry inputs.db[targetNamespace] }}'),
      'Revision',
    ],
    ["one cluster's override", withEnv('plain'), 'Revision', override('prod')],
    ['an override of no cluster', withEnv('plain'), undefined, override('none')],
    [
      'a template that fails with it',
      secret('app', 'pin', { pin: '{{ferry string(int(inputs.db.password)) }}' }),
      'Render',
    ],
  ])('in %s', (_, manifest, cause, settings) => {
    const [last, next] = ['31415926', 'new-password'].map((password) =>
      snapshotOf([manifest], { db: { user: 'app', password } }, settings),
    );
    const refusal = refusalOf(last!, next!, clusters);
    expect(refusal?.cause).toBe(cause);
    expect(refusal?.message ?? '').not.toMatch(/31415926|new-password/);
  });
});

it('an input that needs a revision holds up no other input', () => {
  const snapshot = snapshotOf([login, withEnv('{{ferry inputs.api.host }}')], {
    db: { password: 'old' },
    api: { host: 'old' },
  });
  const loaded: Any = { revision: { number: 1 }, snapshot, origins: { db: { secret: 'db' }, api: { secret: 'api' } } };
  const secrets = new Map<string, Any>([
    ['db', { password: 'new' }],
    ['api', { host: 'new' }],
  ]);
  const plan = planRotation(loaded, { spec: {}, secrets, known: [loaded], clusters });
  expect(plan.snapshot.settings.inputs).toEqual({ db: { password: 'new' }, api: { host: 'old' } });
  expect(plan.refused).toMatchObject([{ input: 'api', cause: 'Revision' }]);
});

it.each<[string, Any, string]>([
  ['keeps its value if an earlier one could not take it', withEnv(PASSWORD), 'of-2'],
  ['takes what an earlier one was given since', login, 'of-1'],
])('a revision whose Secret is gone %s', (_, manifest, password) => {
  const loaded = (number: number, objects: Any[], times: Any): Any => ({
    revision: { number, ...times },
    snapshot: snapshotOf(objects, { db: { password: `of-${number}` } }),
    origins: { db: { secret: 'db' } },
  });
  const earlier = loaded(1, [manifest], { rotatedAt: '2026-01-02T00:00:00Z' });
  const later = loaded(2, [login], { createdAt: '2026-01-01T00:00:00Z' });
  const plan = planRotation(later, { spec: {}, secrets: new Map(), known: [earlier, later], clusters });
  expect(plan.snapshot.settings.inputs).toEqual({ db: { password } });
});

it('the preview of a rollback names only the Secrets whose values would change', () => {
  const at = (text: string) =>
    snapshotOf(
      [
        login,
        secret('app', 'user', { user: '{{ferry inputs.db.user }}' }),
        secret('app', 'literal', { token: text }),
        object('v1', 'Secret', 'relabelled', { metadata: { labels: { text } }, stringData: { a: 'b' } }, 'app'),
      ],
      { db: { password: 'same', user: text } },
    );
  expect(rollbackEffects(at('one'), [at('two')]).secrets).toEqual(['Secret app/literal', 'Secret app/user']);
});
