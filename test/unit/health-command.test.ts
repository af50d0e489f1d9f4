import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test, vi } from 'vitest';
import { run } from '../../cli/commands/health.ts';
import { toYaml } from '../../lib/yaml/print.ts';

const folder = mkdtempSync(join(tmpdir(), 'kubeferry-health-'));
afterAll(() => rmSync(folder, { recursive: true }));

function save(name, content) {
  writeFileSync(join(folder, name), content);
  return join(folder, name);
}

async function verdicts(content, bundle?) {
  const write = vi.spyOn(process.stdout, 'write').mockReturnValue(true);
  try {
    await run({
      filename: [save('objects', content)],
      bundle: bundle && save('bundle', toYaml(bundle)),
      output: 'json',
    });
    return JSON.parse(write.mock.calls.join(''));
  } finally {
    write.mockRestore();
  }
}

const database = (name, phase?) => ({
  apiVersion: 'example.com/v1',
  kind: 'Database',
  metadata: name && { name },
  status: { phase },
});
const objects = [database('z', 'Failed'), database(undefined, 'Running'), database('z', 'Paused')];
const yaml = objects.map(toYaml).join('---\n');

test.each([
  ['YAML', yaml],
  ['UTF-16 with CRLF', Buffer.from(`\uFEFF${yaml.replaceAll('\n', '\r\n')}`, 'utf16le')],
  ['JSON lines', objects.map((one) => JSON.stringify(one)).join('\n')],
  ['a JSON array', JSON.stringify(objects)],
  ['a List', toYaml({ apiVersion: 'v1', kind: 'List', items: objects })],
])('judges each object of %s, in the order given', async (_, content) => {
  expect(await verdicts(content)).toEqual([
    { kind: 'Database', name: 'z', state: 'Failed', message: 'status.phase is Failed' },
    { kind: 'Database', name: '', state: 'Healthy', message: '' },
    { kind: 'Database', name: 'z', state: 'Suspended', message: 'status.phase is Paused' },
  ]);
});

test("uses the health checks of a Bundle, whatever the Bundle's name", async () => {
  const healthChecks = [{ group: 'example.com', kind: 'Database', healthy: "self.status.phase == 'Paused'" }];
  const judged = await verdicts(yaml, { metadata: { name: 'web', namespace: 'team' }, spec: { healthChecks } });
  expect(judged.map(({ state }) => state)).toEqual(['Progressing', 'Progressing', 'Healthy']);
});

test('expects a status, unless the CRD is given and has none', async () => {
  const spec = { group: 'example.com', names: { kind: 'Database' }, versions: [{ name: 'v1' }] };
  const crd = { apiVersion: 'apiextensions.k8s.io/v1', kind: 'CustomResourceDefinition', spec };
  expect((await verdicts(JSON.stringify(database('a'))))[0].state).toBe('Progressing');
  expect((await verdicts(JSON.stringify([database('a'), crd])))[0].state).toBe('Healthy');
});

test.each([
  [`${yaml}---\nstatus: {}\n`, /objects:\d+: .*apiVersion and kind/],
  ['just text', /objects:1: expected a Kubernetes object/],
  ['# nothing\n', /the input is empty/],
])('refuses %j', (content, message) => expect(verdicts(content)).rejects.toThrow(message));
