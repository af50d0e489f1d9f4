import { pluralize } from '../../lib/base/words.ts';
import { nameOf } from '../../lib/kube/objects.ts';
import { readTree, type TreeObject, type TreePod } from '../../lib/operations/fleet/tree.ts';
import { type BundleOptions, keyFor } from '../args/bundle-options.ts';
import { lazyEks } from '../input/eks.ts';
import { openHub } from '../input/hub.ts';
import { type Format, printData } from '../output/data.ts';
import { type Line, paint, print, warn, wrap } from '../output/terminal.ts';

const PODS_SHOWN = 10;

function podLines({ name, phase, ready, restarts, message }: TreePod): Line[] {
  const state = [
    phase,
    phase === 'Running' && !ready ? 'not ready' : [],
    restarts > 0 ? pluralize(restarts, 'restart') : [],
  ];
  const colour = ready || phase === 'Succeeded' ? 'green' : 'yellow';
  return wrap([`Pod ${name}: `, paint(colour, state.flat().join(', ')), message ? `; ${message}` : ''], 4, 2);
}

function objectLines(object: TreeObject): Line[] {
  const { state, message, pods = [] } = object;
  const ordered = pods.toSorted((a, b) => Number(a.ready) - Number(b.ready));
  return [
    ...wrap(
      [`${nameOf(object)}: `, paint(state === 'Healthy' ? 'green' : 'yellow', state), message ? `; ${message}` : ''],
      2,
      4,
    ),
    ...ordered.slice(0, PODS_SHOWN).flatMap(podLines),
    ...(pods.length > PODS_SHOWN ? [`    and ${pods.length - PODS_SHOWN} more pods`] : []),
  ];
}

export async function run(
  options: BundleOptions & { readonly cluster: string; readonly output?: Format },
): Promise<void> {
  const { name, cluster, output } = options;
  const { warnings, ...tree } = await readTree(openHub(options), lazyEks, { ...keyFor(options), cluster });
  warnings.forEach(warn);
  if (output) return printData({ ...tree, isComplete: warnings.length === 0 }, output);
  const heading = `${name} on ${cluster}${tree.revision ? `, revision ${tree.revision}` : ''}`;
  print([paint('bold', heading), ...tree.items.flatMap(objectLines)]);
}
