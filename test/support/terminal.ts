import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { onTestFinished } from 'vitest';
import { shellQuoted } from '../../cli/demo/workspace.ts';

export const CTRL_C = '\x03';
export const CTRL_D = '\x04';

/**
 * Runs a command on a pseudo-terminal, which `script` provides, and types `keys` once the command asks its question.
 * A command that a signal ends has the code 128 plus the signal's number.
 */
export async function onTerminal(
  command: readonly string[],
  keys: string,
  env: Record<string, string> = {},
): Promise<{ code: number; text: string }> {
  const args =
    process.platform === 'darwin'
      ? ['-q', '/dev/null', ...command]
      : ['-qec', `exec ${command.map(shellQuoted).join(' ')}`, '/dev/null'];
  const child = spawn('script', args, { env: { ...process.env, ...env, SHELL: '/bin/sh', NO_COLOR: '1' } });
  onTestFinished(() => void child.kill());
  let text = '';
  child.stdout.setEncoding('utf8').on('data', (chunk) => {
    text += chunk;
    if (text.endsWith('[y/N] ')) child.stdin.write(keys);
  });
  const [code] = await once(child, 'close');
  return { code, text: text.replaceAll('\r', '') };
}
