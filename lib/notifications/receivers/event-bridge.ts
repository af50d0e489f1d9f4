import { EventBridgeClient, PutEventsCommand } from '@aws-sdk/client-eventbridge';
import { GROUP } from '../../api/names.ts';
import { CLIENT_OPTIONS } from '../../aws/clients.ts';
import { dataOf } from '../words.ts';
import { ANSWER_MS, type Send, SendError } from './receiver.ts';

/** By region. The empty name stands for the function's own. */
const clients = new Map<string, EventBridgeClient>();

function refusal(code: string): SendError {
  const remedy = code === 'AccessDeniedException' ? "; list the bus in the stack's eventBusArns" : '';
  return new SendError(`EventBridge did not take the event: ${code}${remedy}`);
}

export function eventBridge(bus: string): Send {
  const [, , , region = ''] = bus.split(':');
  const client = clients.getOrInsertComputed(
    region,
    () => new EventBridgeClient({ ...CLIENT_OPTIONS, region: region || undefined }),
  );
  return async (notification) => {
    const entry = {
      EventBusName: bus,
      Source: GROUP,
      DetailType: `Bundle ${notification.type}`,
      Time: new Date(notification.at),
      Detail: JSON.stringify(dataOf(notification)),
    };
    const { FailedEntryCount, Entries } = await client
      .send(new PutEventsCommand({ Entries: [entry] }), { abortSignal: AbortSignal.timeout(ANSWER_MS) })
      .catch((error: NodeJS.ErrnoException) => {
        throw refusal(error.code ?? (error.name === 'Error' ? error.message : error.name));
      });
    // PutEvents answers 200 even if it has refused every entry.
    if (FailedEntryCount) throw refusal(Entries?.[0]?.ErrorCode ?? 'no error code');
  };
}
