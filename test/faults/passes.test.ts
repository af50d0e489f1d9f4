import { describe, expect, it } from 'vitest';
import { runCells, SCENARIOS } from './matrix.ts';
import { orphan } from './slips.ts';
import { assertSound, useRig } from './use-rig.ts';

const rig = useRig();
const HUB = '/apis/kubeferry.dev/v1alpha1/namespaces/kubeferry';
const ORDER = `PUT hub ${HUB}/deliveries/T-a-T`;
const APPLY = /^PATCH target .*-x$/;
const DELETE = /^DELETE target .*-x$/;

// The cuts at which most is at stake. `npm run soak` makes all of them.
describe.concurrent('a pass that is cut', () => {
  it.for([
    ['a create lands after the manifest was dropped', 'create', APPLY, 'late', 'revert'],
    ['the process dies after a create, and the manifest is dropped', 'create', APPLY, 'after', 'revert'],
    ['a create lands after its Bundle was deleted', 'first delivery', APPLY, 'late', 'revert'],
    ['a create lands after its manifest was blocked', 'create to be withdrawn', APPLY, 'late', 'further'],
    ['an update lands after a newer one', 'update', APPLY, 'late', 'further'],
    ['an update lands after it was reverted', 'update', APPLY, 'late', 'revert'],
    ['the process dies between the delete and the create', 'recreate', DELETE, 'after', undefined],
    ['the delete of a recreate lands after it was reverted', 'recreate', DELETE, 'late', 'revert'],
    ['the create of a recreate lands after the manifest was dropped', 'recreate', APPLY, 'late', 'further', 1],
    ['a prune lands after the object is wanted again', 'prune', DELETE, 'late', 'revert'],
    ['a hand-over lands after the heir has lost interest', 'hand-over', APPLY, 'late', 'further'],
    ['a hand-over lands after it was reverted', 'hand-over', APPLY, 'late', 'revert'],
    ['a withdrawal lands after the manifest was mended', 'withdrawal', DELETE, 'late', 'revert'],
    ['an order to prune lands after the cluster is selected again', 'deselection', ORDER, 'late', 'revert'],
    ['the process dies in the middle of a removal', 'removal', DELETE, 'after', undefined],
    ['a read of the inventory never answers', 'update', /^GET target .*inventory/, 'stall', undefined],
    ['a write never answers', 'update', APPLY, 'stall', undefined],
  ])('loses nothing when %s', async ([title, name, shape, blow, sequel, skip]) => {
    const fault = { shape, blow, skip, isFatal: blow !== 'stall' };
    const [trial] = await runCells(rig, [{ title, scenario: SCENARIOS[name], fault, sequel, isAlone: false }], 1);
    assertSound(trial);
    expect(trial.traffic.ambush.struck).toBe(1);
  });

  it('keeps what an earlier Bundle orphaned, when the last status write of a removal is lost', async () => {
    const trial = await rig.run('orphans', async (trial) => {
      await trial.push('a', { 'map-x': 'v1' });
      await orphan(trial, 'a');
      await trial.push('a', {});
      await trial.settle();
      for (const skip of [0, 1]) trial.traffic.ambush.arm({ shape: `${ORDER}/status`, blow: 'before', skip });
      await trial.remove('a');
      await trial.settle();
    });
    assertSound(trial);
    expect(trial.traffic.ambush.struck).toBe(2);
  });

  it('delivers nothing for a Delivery whose create lands after its cluster was deselected', async () => {
    const trial = await rig.run('late Delivery', async (trial) => {
      trial.traffic.ambush.arm({ shape: `PATCH hub ${HUB}/deliveries/T-a-T`, blow: 'late' });
      await trial.push('a', { 'kept-x': 'v1' });
      await trial.sprung();
      await trial.push('a', { 'kept-x': 'v1' }, { isElsewhere: true });
      await trial.settle();
      await trial.traffic.release();
      await trial.settle();
    });
    assertSound(trial);
    expect([trial.traffic.ambush.struck, (await trial.site.look()).size]).toEqual([1, 0]);
  });

  it("keeps a revision's record of its rollout when an earlier write of it lands late", async () => {
    const record = /^PATCH hub .*kubeferry\.revision/;
    const trial = await rig.run('late record', async (trial) => {
      trial.traffic.ambush.arm({ shape: record, blow: 'late' });
      await trial.push('a', { 'map-x': 'v1' });
      await trial.sprung();
      await trial.relabel(trial.site, true);
      const writes = () => trial.traffic.requests.filter(({ shape }) => record.test(shape));
      await trial.until(async () => (writes().length > 1 ? [] : ['the record is not written again']));
    });
    assertSound(trial);
    expect(trial.log).toContainEqual(expect.stringMatching(/lands with 409: PATCH hub .*kubeferry\.revision/));
  });
});
