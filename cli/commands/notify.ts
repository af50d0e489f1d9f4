import { testNotifier } from '../../lib/operations/notify.ts';
import { type HubOptions, openHub } from '../input/hub.ts';
import { type Format, printData } from '../output/data.ts';
import { printError, say } from '../output/terminal.ts';

/** Exits with 1 if the receiver did not take the sample. */
export async function run(
  options: HubOptions & {
    readonly namespace: string;
    readonly notifier: string;
    readonly timeout: number;
    readonly output?: Format;
  },
): Promise<number> {
  const { namespace, notifier: name, timeout, output } = options;
  const { error } = await testNotifier(openHub(options), { namespace, name }, timeout);
  if (output) await printData({ namespace, name, delivered: !error, error }, output);
  else if (error) printError(`${name}: the sample was not delivered: ${error}`);
  else say(`${name}: the receiver took the sample`);
  return error ? 1 : 0;
}
