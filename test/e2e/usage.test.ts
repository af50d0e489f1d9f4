import { expect, test } from 'vitest';
import { configMap } from '../support/objects.ts';
import { kubeconfig, useUser } from './cli.ts';

const user = useUser();

test('every command has help with an example, within 80 columns', async () => {
  const commands = (await user.runs(['__complete', '']))
    .trim()
    .split('\n')
    .map((line) => line.split('\t')[0]!);
  expect(commands).toEqual(expect.arrayContaining(['push', 'health', 'promote', 'completion']));
  for (const help of await Promise.all(commands.map((name) => user.runs(`${name} --help`)))) {
    expect(help).toMatch(/Examples:\n {2}.*kubeferry /);
    expect(help.split('\n').filter((line) => line.length > 80)).toEqual([]);
  }
});

test.each([
  ['psuh web', 'Did you mean push?'],
  ['push web', 'name the manifests'],
  ['push Web -f x', 'A name is'],
  ['push web -f x --wait done', 'applied, ready or stage=NAME'],
  ['push web -f x --all-clusters --cluster a', 'cannot be used with'],
  ['push web -f x -l ', 'It is empty'],
  ['join a --eks prod', '--eks needs --region'],
  ['approve web', '--stage'],
  ['apply -f x', 'Run kubeferry --help for the commands'],
  ['push web -k base -k extras', "'-k, --kustomize <dir>' can be given only once"],
  ['diff web --bundle a --bundle=b', "'--bundle <file>' can be given only once"],
  ['approve web --stage a --stage b', 'can be given only once'],
  ['push web -f x -o json', '-o goes with --dry-run'],
])('wrong usage exits with 2: %s', async (line, cause) => {
  expect(await user.exits(2, line)).toContain(cause);
});

test('with no kubeconfig, no server is guessed', async () => {
  expect(await user.exits(1, 'status')).toContain('there is no kubeconfig in /dev/null');
  expect(await user.exits(2, 'diff web -f - --kubeconfig gone', [configMap('a', 'b')])).toContain(
    'gone does not exist',
  );
});

test.each([
  ['status --kubeconfig folder', 'folder: it is a folder, not a file'],
  ['join a --from-kubeconfig folder', 'folder: it is a folder, not a file'],
  ['join a --from-kubeconfig folder/config', 'folder/ca.pem: no such file or directory'],
])('a file that cannot be read is named: %s', async (line, cause) => {
  user.write('folder/config', [kubeconfig({ server: 'https://127.0.0.1', 'certificate-authority': 'ca.pem' }, {})]);
  expect(await user.exits(1, line)).toContain(cause);
});

test('colour is off in a pipe, on with FORCE_COLOR, and off again with NO_COLOR', async () => {
  expect(await user.exits(1, 'status')).not.toContain('\u001b');
  expect(await user.exits(1, 'status', [], { FORCE_COLOR: '1' })).toContain('\u001b[31m');
  expect(await user.exits(1, 'status', [], { FORCE_COLOR: '1', NO_COLOR: '1' })).not.toContain('\u001b');
});

test('an argument cannot put escape codes on the terminal', async () => {
  expect(await user.exits(2, ['status', '\u001b[2J'])).toContain('\\u001b[2J');
  expect(await user.exits(1, ['status', '--kubeconfig', '\u001b[2J'])).not.toContain('\u001b');
});

test('the bash script completes commands, flags and values', async () => {
  const lines = ['ro', 'push web --allow', 'status -o y', 'push web --wait=r'];
  const tries = lines.map(
    (line) => `COMP_LINE='kubeferry ${line}'; COMP_POINT=\${#COMP_LINE}; _kubeferry; echo "\${COMPREPLY[*]}"`,
  );
  const completed = await user.shell(['source <(kubeferry completion bash)', ...tries].join('\n'));
  expect(completed).toBe('rollback\n--allow-deselect --allow-prune\nyaml\nready\n');
});
