import { setTimeout as sleep } from 'node:timers/promises';
import {
  ListMessageMoveTasksCommand,
  type ListMessageMoveTasksResultEntry,
  type SQSClient,
  StartMessageMoveTaskCommand,
} from '@aws-sdk/client-sqs';
import { DEAD_LETTERS, queueState, type StackOptions, stackQueues } from '../input/stack.ts';
import { printError, say } from '../output/terminal.ts';

export interface RedriveOptions extends StackOptions {
  readonly dryRun?: boolean;
}

const POLL_MS = 1000;

async function latestMove(client: SQSClient, SourceArn: string): Promise<ListMessageMoveTasksResultEntry | undefined> {
  const { Results } = await client.send(new ListMessageMoveTasksCommand({ SourceArn, MaxResults: 1 }));
  return Results?.[0];
}

/** SQS itself returns each message to the queue that it came from, and runs one such move at a time. */
async function moveBack(client: SQSClient, SourceArn: string): Promise<ListMessageMoveTasksResultEntry> {
  const before = await latestMove(client, SourceArn);
  const isUnderWay = before?.Status === 'RUNNING';
  if (!isUnderWay) await client.send(new StartMessageMoveTaskCommand({ SourceArn }));
  for (;;) {
    const move = await latestMove(client, SourceArn);
    const isOurs = isUnderWay || move?.StartedTimestamp !== before?.StartedTimestamp;
    if (move && isOurs && move.Status !== 'RUNNING') return move;
    await sleep(POLL_MS);
  }
}

/** Returns dead letters to their queues. */
export async function run(options: RedriveOptions): Promise<number> {
  const { client, urls } = await stackQueues(options);
  let code = 0;
  try {
    for (const [queue, origin] of DEAD_LETTERS) {
      const { arn, waiting } = await queueState(client, urls[queue]);
      if (waiting === 0 || options.dryRun) {
        say(`${origin}: ${waiting === 0 ? 'no dead letters' : `${waiting} to return`}`);
        continue;
      }
      const { Status, ApproximateNumberOfMessagesMoved: moved = 0, FailureReason } = await moveBack(client, arn);
      say(`${origin}: ${moved} of ${waiting} returned`);
      if (Status === 'COMPLETED') continue;
      printError(`${origin}: the move ended as ${Status}${FailureReason ? ` (${FailureReason})` : ''}`);
      code = 1;
    }
  } finally {
    client.destroy();
  }
  return code;
}
