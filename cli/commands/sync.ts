import { CONTROL_ANNOTATIONS } from '../../lib/api/names.ts';
import { type BundleOptions, commandFor, editBundle, keyFor, timeAfter } from '../../lib/operations/bundles.ts';
import { requireStage } from '../../lib/operations/status/wait-condition.ts';
import { openHub } from '../input/hub.ts';
import { say, warn } from '../output/terminal.ts';
import { type WaitOptions, withWait } from '../wait/wait.ts';

export async function run(options: BundleOptions & WaitOptions & { readonly force?: boolean }): Promise<number> {
  const { name, force, wait } = options;
  const hub = openHub(options);
  const key = keyFor(options);
  return withWait(hub, key, options, async () => {
    const edit = await editBundle(hub, key, ({ metadata, spec }) => {
      if (wait?.until === 'stage') requireStage(spec, wait.stage);
      const steered = force ? [CONTROL_ANNOTATIONS.sync, CONTROL_ANNOTATIONS.force] : [CONTROL_ANNOTATIONS.sync];
      const times = steered.map((annotation) => [annotation, timeAfter(metadata.annotations?.[annotation])]);
      return { metadata: { annotations: Object.fromEntries(times) } };
    });
    say(`${name}: asked for a fresh pass on every cluster${force ? ', also on those that are ahead of the hub' : ''}`);
    if (edit.before.spec.suspend)
      warn(`${name} is suspended, so nothing is written until ${commandFor('resume', key)}`);
    return { ...edit, spec: edit.before.spec };
  });
}
