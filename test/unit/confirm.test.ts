import { spawnSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { CTRL_C, CTRL_D, onTerminal } from '../support/terminal.ts';

/** Node's arguments for a command that prints "done" if it is confirmed. */
function asking(options: object): string[] {
  const script = `
    import { confirm } from '${new URL('../../cli/input/confirm.ts', import.meta.url)}';
    if (await confirm(${JSON.stringify(options)}, ['the plan'], 'Go on?')) console.log('done');
    process.exit();`;
  return ['--input-type=module', '-e', script];
}

test.each([
  ['y', 'y\n', 0],
  ['yes, in any case', ' YES \n', 0],
  ['no', 'n\n', 1],
  ['a word that only starts with y', 'yikes\n', 1],
  ['an empty line', '\n', 1],
  ['the end of input', CTRL_D, 1],
  ['Ctrl-C', CTRL_C, 130],
])('a terminal is asked, and answers with %s', async (_, keys, expected) => {
  const { code, text } = await onTerminal([process.execPath, ...asking({})], keys);
  expect(text).toContain('the plan\nGo on? [y/N] ');
  expect([code, text.endsWith('done\n')]).toEqual([expected, expected === 0]);
});

test.each([
  [{ yes: true }, 'the plan\ndone\n'],
  [{ yes: true, dryRun: true }, 'the plan\ndry run: nothing was changed\n'],
])('a terminal is not asked with %j', async (options, text) => {
  expect(await onTerminal([process.execPath, ...asking(options)], 'n\n')).toEqual({ code: 0, text });
});

test('a pipe is not asked, and its stdout has only the result', () => {
  const ran = spawnSync(process.execPath, asking({}), { input: 'n\n', encoding: 'utf8' });
  expect(ran).toMatchObject({ status: 0, stdout: 'done\n', stderr: 'the plan\n' });
});
