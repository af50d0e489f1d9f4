import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, it } from 'vitest';
import { parseYaml } from '../../lib/manifests/read.ts';
import { type Any, objectsIn, until } from '../support/cluster.ts';
import { conditionOf } from '../support/fleet.ts';
import { namespace } from '../support/objects.ts';
import { useFleet } from '../support/use-fleet.ts';

const CASES = join(import.meta.dirname, 'recreate-cases');
const [, ...EXPECTED] = readFileSync(join(CASES, 'expected.tsv'), 'utf8')
  .trim()
  .split('\n')
  .map((line) => line.split('\t'));

/** By the uid and the Applied condition. */
const OUTCOMES: Record<string, string> = { 'same True': 'updated', 'same False': 'kept', 'new True': 'recreated' };

describe('the recreate cases', () => {
  const fleet = useFleet({ controllers: true });
  beforeAll(() => fleet.target.apply(namespace('imm')));

  const isSettled = (found: Any) => ['Applied', 'ManifestsFailed'].includes(conditionOf(found)?.reason);

  /** A policy takes a moment to bite, and does so for the first time on this dry run. */
  async function admissionApplies(after: Any) {
    const at = await fleet.target.at(after);
    await until('the admission policy', () =>
      fleet.target.client.apply(at, after, {}, { dryRun: true }).then(
        () => false,
        () => true,
      ),
    );
  }

  it.each(EXPECTED)('%s is %s, and by default only if it is a role binding', async (name, expected) => {
    const read = (file: string) =>
      existsSync(join(CASES, name, file)) ? readFileSync(join(CASES, name, file), 'utf8') : undefined;
    const [setup, status] = [read('setup.yaml'), read('status.yaml')];
    const [before, after] = [objectsIn(read('before.yaml')!), objectsIn(read('after.yaml')!)];
    for (const object of setup ? objectsIn(setup) : []) await fleet.target.apply(object);
    await fleet.deliver(name, before);
    if (status) await fleet.target.setStatus(before[0], (parseYaml(status, name)[0] as Any).status);
    if (name.startsWith('vap')) await admissionApplies(after[0]);
    const uid = await fleet.target.uid(before[0]);

    await fleet.put(name, after);
    await fleet.when(name, isSettled);
    expect((await fleet.target.uid(after[0])) !== uid).toBe(after[0].kind.endsWith('RoleBinding'));

    await fleet.put(name, after, { policy: { recreate: 'IfImmutable' } });
    const found = await fleet.when(name, isSettled);
    const live = await fleet.target.get(after[0]);
    expect(live.metadata.deletionTimestamp).toBeUndefined();
    const outcome = OUTCOMES[`${live.metadata.uid === uid ? 'same' : 'new'} ${conditionOf(found).status}`];
    expect(expected === 'present' ? ['recreated', 'kept'] : [expected], conditionOf(found).message).toContain(outcome);
    const cause = { name: after[0].metadata.name, message: expect.stringMatching(/\w{4}.*[^: ]$/) };
    expect(found.status.failures).toEqual(outcome === 'kept' ? [expect.objectContaining(cause)] : undefined);
    await fleet.remove(name);
  });
});
