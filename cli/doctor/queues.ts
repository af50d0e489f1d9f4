import { messageOf } from '../../lib/kube/errors.ts';
import { QUEUE_NAMES } from '../../lib/queue/table.ts';
import { DEAD_LETTERS, queueState, type StackOptions, stackQueues } from '../input/stack.ts';
import { type Check, check, type Diagnosis, fault, ok } from './check.ts';

const REDEPLOY = 'see that the queue exists and that you may call sqs:GetQueueAttributes on it';

export async function checkQueues(options: StackOptions): Promise<Check[]> {
  const found = await stackQueues(options).catch(messageOf);
  if (typeof found === 'string')
    return [{ subject: 'stack', ...fault(found, 'name the stack that holds the Kubeferry construct') }];
  const { client, urls } = found;
  const working = async (url: string): Promise<Diagnosis> => {
    const { waiting, inFlight, delayed } = await queueState(client, url);
    const message = `${waiting} waiting, ${inFlight} in hand, ${delayed} delayed`;
    if (waiting === 0 || inFlight > 0) return ok(message);
    return {
      state: 'warning',
      message,
      remedy: 'if that lasts, see that its event source mapping is enabled and its function is not throttled',
    };
  };
  const dead = async (url: string): Promise<Diagnosis> => {
    const { waiting } = await queueState(client, url);
    return waiting === 0
      ? ok('none')
      : fault(
          `${waiting} failed every try`,
          'find the cause with the saved query Errors, mend it, then run kubeferry redrive',
        );
  };
  return Promise.all([
    ...QUEUE_NAMES.map((name) => check(`${name} queue`, () => working(urls[name]), REDEPLOY)),
    ...DEAD_LETTERS.map(([name, origin]) => check(`dead letters of ${origin}`, () => dead(urls[name]), REDEPLOY)),
  ]).finally(() => client.destroy());
}
