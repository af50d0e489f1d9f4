import { expect, test } from 'vitest';
import { maskerFor } from '../../lib/engine/masking.ts';
import { LiveObjects } from '../../lib/engine/pass/live-objects.ts';
import { refOf } from '../../lib/kube/objects.ts';
import { present } from '../../lib/kube/observe.ts';
import { secretFieldsOf } from '../../lib/render/secret-fields.ts';
import { newSnapshot } from '../../lib/revisions/snapshot.ts';
import type { Any } from '../support/cluster.ts';
import { OWNER, rendered } from '../support/engine.ts';
import { object } from '../support/objects.ts';

test('masks every version of a Secret that a pass has read, such as one that was read again after a conflict', () => {
  const version = (value: string) => object('v1', 'Secret', 's', { data: { key: btoa(value) } }, 'ns');
  const manifest = rendered(version('wanted-value'));
  const live = new LiveObjects().set(manifest.key, present(version('first-value')));
  const found = new Map(live);
  for (const value of ['second-value', 'third-value']) live.set(manifest.key, present(version(value)));
  const changeSet: Any = {
    key: OWNER,
    snapshot: newSnapshot({}, []),
    rendering: { manifests: [manifest] },
    live: found,
    withSecrets: live.withSecrets,
    changes: new Map(),
    entriesBefore: [],
  };
  expect(maskerFor(changeSet).mask(refOf(manifest.object), 'first-value, second-value, third-value, other')).toBe(
    '[redacted], [redacted], [redacted], other',
  );
});

const SECRET = '{{ferry inputs.db.password }}';

test.each<[string, Any, string[]]>([
  ['a key with a slash', { 'a/b': `x${SECRET}`, plain: '{{ferry inputs.site.name }}' }, ['/spec/a~1b']],
  ['a named item', { list: [{ name: 'a' }, { name: 'b', value: SECRET }] }, ['/spec/list/name=b/value']],
  ['an item whose name is the secret', { list: [{ name: SECRET }] }, ['/spec/list']],
  ['items of one name', { list: [{ name: 'a' }, { name: 'a', value: SECRET }] }, ['/spec/list']],
  ['very many keys', { map: Object.fromEntries(Array.from({ length: 99 }, (_, key) => [key, SECRET])) }, ['/spec/map']],
])('points at the secret in %s', (_, spec, expected) => {
  expect(secretFieldsOf(object('example.com/v1', 'Thing', SECRET, { spec }), ['db'])).toEqual(expected);
});
