import { commandFor } from '../../lib/api/commands.ts';
import { pluralize } from '../../lib/base/words.ts';
import type { KubeClient } from '../../lib/kube/client.ts';
import { type NotifierHealth, notifierHealth } from '../../lib/operations/notify.ts';
import { type Check, check, type Diagnosis, fault, ok } from './check.ts';

function diagnose({ namespace = '', name, problem, isObserved, waiting, dropped }: NotifierHealth): Diagnosis {
  const test = commandFor('notify test', { namespace, bundle: name });
  const counts = [waiting && `${pluralize(waiting, 'message')} waiting`, dropped && `${dropped} dropped`].filter(
    Boolean,
  );
  const told = (state: string): string => [state, ...counts].join('; ');
  if (!isObserved) return { state: 'warning', message: told('notify has not seen it yet'), remedy: `run ${test}` };
  return problem ? fault(told(problem), `mend the receiver or its Secret, then run ${test}`) : ok(told('ready'));
}

/** One line for each Notifier, and so none on a hub that has none. */
export async function checkNotifiers(hub: KubeClient): Promise<Check[]> {
  try {
    return (await notifierHealth(hub)).map((one) => ({
      subject: `notifier ${one.namespace}/${one.name}`,
      ...diagnose(one),
    }));
  } catch (error) {
    return [await check('notifiers', () => Promise.reject(error), 'run kubeferry install')];
  }
}
