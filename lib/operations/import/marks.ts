import { nameOf } from '../../kube/objects.ts';
import type { ClusterDiff, ObjectChange } from '../diff/differ.ts';

const MARK_KEY =
  '(kubeferry\\.dev|meta\\.helm\\.sh|(helm|kustomize)\\.toolkit\\.fluxcd\\.io|argocd\\.argoproj\\.io)/[\\w.-]+|app\\.kubernetes\\.io/(managed-by|instance)';
/** A line of the object's own labels or annotations. Those of a selector or a pod template are indented further. */
const MARK_LINE = new RegExp(`^[+-](  (labels|annotations):|    (${MARK_KEY}): .*)$`);

/** The changed lines of a hunk, without the marks. A map that is also a Service's selector is told by the line above it. */
function changesMore(lines: readonly string[]): boolean {
  let map = '  labels:';
  return lines.some((line) => {
    if (/^.( {2})?\S/.test(line) && !line.startsWith('@@')) map = line.slice(1);
    if (line.startsWith('@@')) map = '  labels:';
    return /^[+-]/.test(line) && !(MARK_LINE.test(line) && /^ {2}(labels|annotations):$/.test(map));
  });
}

function isAdoption({ action, diff }: ObjectChange): boolean {
  return action === 'adopt' && diff !== undefined && !changesMore(diff);
}

/** Why a cluster would get more than new marks. A diff that could not be made or shown counts too. */
export function beyondMarks({ cluster, error, changes, failures = [], pending = [] }: ClusterDiff): string[] {
  return [
    ...(error ? [error] : []),
    ...changes
      .filter((change) => !isAdoption(change))
      .map((change) => `it would ${change.action === 'adopt' ? 'change' : change.action} ${nameOf(change)}`),
    ...[...failures, ...pending].map(({ message }) => message),
  ].map((reason) => `${cluster}: ${reason}`);
}
