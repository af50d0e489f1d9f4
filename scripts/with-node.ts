// Runs a command with a recent Node first on PATH: node --import tsx scripts/with-node.ts COMMAND [ARGUMENT...]
import { delimiter, dirname } from 'node:path';
import { execInPlace, exitWithError, recentNode } from '../infra/local/launcher.ts';

const [command, ...args] = process.argv.slice(2);
if (!command) exitWithError(new Error('usage: with-node.ts COMMAND [ARGUMENT...]'));

await recentNode()
  .then((node) => execInPlace(command, args, { ...process.env, PATH: dirname(node) + delimiter + process.env.PATH }))
  .catch(exitWithError);
