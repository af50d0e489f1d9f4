import { type BundleOptions, editBundle, keyFor, onceSeen, readBundle } from '../../lib/operations/bundles.ts';
import { requireStage } from '../../lib/operations/status/wait-condition.ts';
import { openHub } from '../input/hub.ts';
import { say, warn } from '../output/terminal.ts';
import { type WaitOptions, withWait } from '../wait/wait.ts';

export interface ApproveOptions extends BundleOptions, WaitOptions {
  readonly stage: string;
  readonly revision?: number;
}

export async function run(options: ApproveOptions): Promise<number> {
  const { name, stage } = options;
  const hub = openHub(options);
  const key = keyFor(options);
  const read = await readBundle(hub, key);
  requireStage(read.spec, stage);
  if (options.wait?.until === 'stage') requireStage(read.spec, options.wait.stage);
  if (!read.spec.rollout?.stages?.some((one) => one.name === stage && one.approval))
    throw new Error(`stage ${stage} needs no approval`);
  const seen = await onceSeen(hub, read);
  const current = seen?.status?.revision;
  const revision = options.revision ?? current;
  if (!revision)
    throw new Error(
      `kubeferry has not made a revision of the latest change to ${name} yet, so there is nothing to approve`,
    );
  // Nobody can have reviewed what a later push will bring.
  if (revision > ((seen ?? read).status?.latestRevision ?? 0))
    throw new Error(`${name} has no revision ${revision} yet`);
  return withWait(hub, key, options, async () => {
    const edit = await editBundle(hub, key, ({ spec: { approvals = [] } }) => {
      if (approvals.some((one) => one.stage === stage && one.revision === revision)) return undefined;
      const kept = approvals.filter((one) => one.revision >= (current ?? revision));
      return { spec: { approvals: [...kept, { stage, revision }] } };
    });
    say(`${name}: stage ${stage} is ${edit.written ? '' : 'already '}approved for revision ${revision}`);
    if (current && current !== revision)
      warn(`${name} is at revision ${current}, which this approval does not release`);
    return { ...edit, spec: edit.before.spec };
  });
}
