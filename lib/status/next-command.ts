import { commandFor } from '../api/commands.ts';
import { currentCondition } from '../api/conditions.ts';
import { keyOfBundle } from '../api/resources.ts';
import type { Bundle } from '../api/types.ts';
import { needsRevision } from './rotation.ts';

/** The one command that moves a rollout on. */
export interface NextCommand {
  readonly command: string;
  /** What to do or wait for in its place. Without it, nothing happens until someone runs the command. */
  readonly alternative?: string;
}

function hasFailed(bundle: Bundle): boolean {
  return (
    currentCondition(bundle, 'Applied')?.reason === 'ManifestsFailed' ||
    currentCondition(bundle, 'Stalled')?.reason === 'Degraded'
  );
}

/** A rollback is offered only where there is a completed revision to go back to, and never for a rollback itself. */
function afterFailure(bundle: Bundle, promote: string): NextCommand {
  const { revision = 0, rollout } = bundle.status ?? {};
  const canGoBack = !bundle.spec.revision && (rollout?.completedRevision ?? revision) < revision;
  return { command: canGoBack ? commandFor('rollback', keyOfBundle(bundle)) : promote, alternative: 'push a fix' };
}

/** A cluster that the Bundle does not list as suspended is suspended as a whole. */
function resumeCommand(bundle: Bundle, clusters: readonly string[] = []): NextCommand {
  const own = clusters.filter((cluster) => bundle.spec.suspendedClusters?.includes(cluster));
  if (own.length === 0) return { command: `kubeferry resume --all --cluster ${clusters.join()}` };
  return { command: commandFor('resume', keyOfBundle(bundle), `--cluster ${own.join()}`) };
}

/** A rotation is never rolled back, and its `promote` passes no gate of the rollout. */
export function rotationCommand(bundle: Bundle): NextCommand | undefined {
  const key = keyOfBundle(bundle);
  const { revision, rotation } = bundle.status ?? {};
  if (bundle.spec.revision && needsRevision(rotation, revision))
    return { command: commandFor('push', key, '--force'), alternative: 'push a fix' };
  if (rotation?.waitsFor === 'Suspended') return resumeCommand(bundle, rotation.clusters);
  const { secret } = rotation?.revisions?.findLast(({ refused }) => refused === 'Render') ?? {};
  if (secret && rotation?.waitsFor !== 'Halted')
    return {
      command: `kubectl edit secret ${secret} -n ${key.namespace}`,
      alternative: 'push templates that fit the new value',
    };
  const alternative = rotation?.waitsFor === 'Halted' ? 'mend the Secret' : 'wait';
  return rotation?.waitsFor && { command: commandFor('promote', key, '--rotation'), alternative };
}

/** The command for a rotation goes first if that is halted, and otherwise after the rollout's. */
export function nextCommand(bundle: Bundle): NextCommand | undefined {
  const isHalted = bundle.status?.rotation?.waitsFor === 'Halted' && !bundle.spec.suspend;
  return (isHalted ? undefined : rolloutCommand(bundle)) ?? rotationCommand(bundle);
}

function rolloutCommand(bundle: Bundle): NextCommand | undefined {
  const key = keyOfBundle(bundle);
  const { rollout, revision, pruneRequest } = bundle.status ?? {};
  const { waitsFor, stage, clusters = [] } = rollout ?? {};
  const promote = commandFor('promote', key, stage && `--stage ${stage}`);
  if (bundle.spec.suspend) return { command: commandFor('resume', key) };
  // A prune deletes objects and opens none of the gates, so it is offered only where nothing else needs a person.
  const prune = pruneRequest && { command: commandFor('approve', key, '--prune') };
  switch (waitsFor) {
    case 'Approval':
      return { command: commandFor('approve', key, `--stage ${stage} --revision ${revision}`) };
    case 'Suspended':
      return resumeCommand(bundle, clusters);
    case 'EmptyStage':
      return { command: promote, alternative: 'mend the stage' };
    case 'Halted':
      return afterFailure(bundle, promote);
    case 'Soak':
    case 'Clusters':
      return hasFailed(bundle) ? afterFailure(bundle, promote) : (prune ?? { command: promote, alternative: 'wait' });
    default:
      return prune;
  }
}
