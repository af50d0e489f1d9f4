import { once } from 'node:events';
import { realpathSync } from 'node:fs';
import { constants } from 'node:os';
import { startReaper } from './reaper.ts';
import { cachedToolPath, toolPath } from './toolchain.ts';

// This file and its imports also run on Node 20.

const FORWARDED_SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT'] as const;

export function isRecentNode(version: string): boolean {
  const [major = 0, minor = 0] = version.split('.').map(Number);
  return major > 22 || (major === 22 && minor >= 19);
}

/** The path of a Node that can run kubeferry: this one if it will do. */
export async function recentNode(): Promise<string> {
  if (isRecentNode(process.versions.node)) return process.execPath;
  const node = await toolPath('node');
  // KUBEBUILDER_ASSETS may be a shared bin directory that holds this very Node.
  return realpathSync(node) === realpathSync(process.execPath) ? cachedToolPath('node') : node;
}

/** Runs a command as exec(3) would: it gets this process's streams and signals, and this process exits as it does. */
export async function execInPlace(command: string, args: readonly string[], env = process.env): Promise<never> {
  const child = startReaper().spawn(command, args, { stdio: 'inherit', env });
  for (const signal of FORWARDED_SIGNALS) process.on(signal, () => child.kill(signal));
  const [code, signal] = (await once(child, 'exit')) as [number, null] | [null, NodeJS.Signals];
  if (signal === null) process.exit(code);
  process.removeAllListeners(signal).kill(process.pid, signal);
  // Reached for a signal that Node ignores, such as SIGPIPE.
  process.exit(128 + constants.signals[signal]);
}

export function exitWithError(error: Error): never {
  console.error(error.message);
  process.exit(1);
}
