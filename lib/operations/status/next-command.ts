import { commandFor } from '../../api/commands.ts';
import { currentCondition } from '../../api/conditions.ts';
import { keyOfBundle } from '../../api/resources.ts';
import type { Bundle } from '../../api/types.ts';

/** The one command that moves a rollout on. */
export interface NextCommand {
  readonly command: string;
  /** What to do or wait for in its place. Without it, nothing happens until someone runs the command. */
  readonly alternative?: string;
}

/** A rollback is offered only where there is a completed revision to go back to, and never for a rollback itself. */
function afterFailure(bundle: Bundle, promote: string): NextCommand {
  const { revision = 0, rollout } = bundle.status ?? {};
  const canGoBack = !bundle.spec.revision && (rollout?.completedRevision ?? revision) < revision;
  return { command: canGoBack ? commandFor('rollback', keyOfBundle(bundle)) : promote, alternative: 'push a fix' };
}

export function nextCommand(bundle: Bundle): NextCommand | undefined {
  const key = keyOfBundle(bundle);
  const { rollout, revision, pruneRequest } = bundle.status ?? {};
  const { waitsFor, stage, clusters = [] } = rollout ?? {};
  const promote = commandFor('promote', key, stage && `--stage ${stage}`);
  if (bundle.spec.suspend) return { command: commandFor('resume', key) };
  if (pruneRequest) return { command: commandFor('approve', key, '--prune') };
  switch (waitsFor) {
    case 'Approval':
      return { command: commandFor('approve', key, `--stage ${stage} --revision ${revision}`) };
    case 'Suspended':
      return { command: commandFor('resume', key, `--cluster ${clusters.join()}`) };
    case 'EmptyStage':
      return { command: promote, alternative: 'mend the stage' };
    case 'Halted':
      return afterFailure(bundle, promote);
    case 'Soak':
    case 'Clusters':
      return currentCondition(bundle, 'Applied')?.reason === 'ManifestsFailed'
        ? afterFailure(bundle, promote)
        : { command: promote, alternative: 'wait' };
    default:
      return undefined;
  }
}
