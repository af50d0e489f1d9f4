import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { toolPath } from '../../infra/local/toolchain.ts';
import { setValues } from '../../lib/helm/set-values.ts';
import { type ChartFiles, chartOf, configTemplate, PASSWORD_TEMPLATE } from '../support/charts.ts';
import type { Any } from '../support/cluster.ts';
import { configMap, crd, object, secret } from '../support/objects.ts';
import { useFleet } from '../support/use-fleet.ts';
import { useUser } from './cli.ts';

const fleet = useFleet();
const user = useUser(() => fleet.hub.proxy.kubeconfig);

async function helm(...args: string[]): Promise<string> {
  const env = { KUBECONFIG: join(user.folder, 'target'), HOME: user.folder };
  const { code, stdout, text } = await user.spawn(await toolPath('helm'), args, '', env).done;
  expect(code, text).toBe(0);
  return stdout;
}

function writeChart(folder: string, files: ChartFiles): void {
  for (const [path, content] of Object.entries(chartOf(files)))
    user.write(`${folder}/${path}`, typeof content === 'string' ? content : [content]);
}

const RELEASE = configTemplate('release', {
  is: 'list .Release.Name .Release.IsInstall .Release.Revision .Release.Service',
});

beforeAll(() => {
  user.write('target', fleet.target.proxy.kubeconfig);
  writeChart('app', {
    'values.yaml': 'greeting: "hello {{ .Release.Name }}"\nextra: true\nsize: 1\nsub: {color: red}',
    'values.schema.json': { type: 'object', properties: { size: { type: 'integer' } } },
    'crds/widgets.yaml': crd('charts.example.com', 'Widget'),
    'charts/sub/Chart.yaml': { apiVersion: 'v2', name: 'sub', version: '0.1.0' },
    'charts/sub/templates/sub.yaml': configTemplate('sub', { color: '.Values.color' }),
    settings: configTemplate('settings', {
      greeting: 'tpl .Values.greeting .',
      kube: '.Capabilities.KubeVersion.Version',
      values: 'toJson .Values',
    }),
    extra: `{{- if .Values.extra }}\n${configTemplate('extra', { key: '1' })}{{- end }}`,
    widget: 'apiVersion: charts.example.com/v1\nkind: Widget\nmetadata: {name: one}\nspec: {size: {{ .Values.size }}}',
    release: RELEASE,
  });
});

/** What a namespace holds, without what names the tool or the namespace. */
async function contentsOf(ns: string): Promise<Any[]> {
  const lists = [configMap(ns, ''), object('charts.example.com/v1', 'Widget', '', {}, ns)];
  const objects = (await Promise.all(lists.map((kind) => fleet.target.list(kind)))).flat();
  return objects.map(({ metadata: { name, labels }, ...content }) => {
    const { 'kubeferry.dev/cluster': _, ...others } = labels ?? {};
    return { name, labels: others, ...content };
  });
}

test('install, upgrade and rollback give the objects that Helm gives', async () => {
  const [ours, theirs] = ['ours', 'theirs'];
  const push = ['push', 'web', '--chart', 'app', '--wait', 'ready'];
  expect(await user.runs([...push, '--cluster', 'a', '--target-namespace', ours, '--create-namespace'])).toContain(
    'pushed the chart app 1.0.0',
  );
  await helm('install', 'web', 'app', '-n', theirs, '--create-namespace');
  expect(await contentsOf(ours)).toHaveLength(5);
  expect(await contentsOf(ours)).toEqual(await contentsOf(theirs));
  expect(await user.runs(push)).toContain('unchanged');

  user.write('more.yaml', 'sub: {color: blue}\nlist: [a, b]\non: yes');
  const values = ['--values', 'more.yaml', '--set', 'extra=false,size=3,list[1]=c', '--set-string', 'tag=10'];
  expect(await user.exits(1, ['diff', 'web', '--chart', 'app', ...values])).toMatch(/\+ +color: blue/);
  await user.runs([...push, ...values]);
  await helm('upgrade', 'web', 'app', '-n', theirs, ...values);
  expect(await contentsOf(ours)).toHaveLength(4);
  expect(await contentsOf(ours)).toEqual(await contentsOf(theirs));
  expect(await user.runs(push)).toContain('unchanged');
  expect(await user.runs('show web --cluster a')).toContain('color: blue');

  expect(await user.runs('rollback web --dry-run')).toMatch(
    /ConfigMap extra.*ConfigMap settings|ConfigMap settings.*ConfigMap extra/s,
  );
  await user.runs('rollback web --yes --wait ready');
  await helm('rollback', 'web', '-n', theirs);
  expect(await contentsOf(ours)).toEqual(await contentsOf(theirs));
  expect(await user.runs('history web')).toContain('revision 2 from app 1.0.0');
  expect(await user.exits(1, 'push web --chart app --set size=large --wait applied')).toMatch(/does not render.*size/s);
});

test('a release that Helm installed is adopted as an upgrade, and keeps its password', async () => {
  const ns = await fleet.scratch();
  const hook = configMap(undefined, 'seeded');
  hook.metadata.annotations = { 'helm.sh/hook': 'pre-install' };
  writeChart('db', { db: PASSWORD_TEMPLATE, release: RELEASE, hook });
  await helm('package', 'db');
  await helm('install', 'old-name', 'app-1.0.0.tgz', '-n', ns);
  await fleet.target.delete(configMap(ns, 'seeded'));
  const before = await fleet.target.get(secret(ns, 'db', {}));
  await user.runs(
    `push ${ns} --chart app-1.0.0.tgz --release-name old-name --cluster a --target-namespace ${ns} --take-over --wait ready`,
  );
  expect(await fleet.target.get(before)).toMatchObject({ data: before.data, metadata: { uid: before.metadata.uid } });
  expect((await fleet.target.get(configMap(ns, 'release'))).data.is).toBe('[old-name false 2 Helm]');
  expect(await fleet.target.get(configMap(ns, 'seeded'))).toBeUndefined();
});

test('--set reads what Helm reads', async () => {
  writeChart('echo', { echo: configTemplate('echo', { values: 'toJson .Values | b64enc' }) });
  const sets = [
    'a=1,b=true,c=FALSE,d=007,e=1.5,f=-3,g=,h=0,i=a=b,j=99999999999999999999',
    'k.l.m=x,k.n=y,dotted\\.key=one\\,two,back=a\\\\b',
    'list={1,two,true},after=1,empty={}',
    'items[1].name=x,items[1].ports[0]=80,grid[0][1]=z,items[0]=first,',
  ];
  const printed = await helm('template', 'echo', ...sets.flatMap((text) => ['--set', text]));
  const theirs = JSON.parse(atob(/values: "(.*)"/.exec(printed)![1]!));
  expect(sets.reduce((values, text) => setValues(values, text), {})).toEqual(theirs);
  expect(setValues({}, 'name={{ferry has(a.b) ? f(1, 2) : "" }},b=1')).toEqual({
    name: '{{ferry has(a.b) ? f(1, 2) : "" }}',
    b: 1,
  });
  for (const wrong of ['a', 'a=1,hunter2', 'a[x]=1', 'a[70000]=1', 'a={1', '=1', 'a..b=1'])
    expect(() => setValues({}, wrong), wrong).toThrow(/^(?!.*hunter2)/);
});

test('a chart that is given in the wrong way gets a message that names the right one', async () => {
  expect(await user.exits(1, 'push web -f app --cluster a')).toContain('--chart app');
  expect(await user.exits(2, 'push web --chart app --version 1.0.0 --cluster a')).toContain(
    '--version goes with the URL',
  );
  expect(await user.exits(2, 'push web --chart repo/name --cluster a')).toContain('REPOSITORY_URL/NAME');
  expect(await user.exits(2, 'push web -f - --set a=1')).toContain('go with --chart');
});
