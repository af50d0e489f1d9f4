import { existsSync, readFileSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { parseArgs } from 'node:util';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { newProgram } from '../../cli/args/program.ts';
import { bundleSpec } from '../../lib/api/bundle-spec.ts';
import { parseYaml } from '../../lib/manifests/read.ts';
import { fillTemplates } from '../../lib/render/template.ts';
import manifest from '../../package.json' with { type: 'json' };
import { synthesize } from '../infra/aws/synthesis.ts';
import type { Any } from '../support/cluster.ts';
import { configMap, deployment, namespace, object, targetCluster } from '../support/objects.ts';
import { kubectl, usePlane } from '../support/planes.ts';
import { useFleet } from '../support/use-fleet.ts';
import { kubeconfig, ROOT, useUser } from './cli.ts';
import { anchorsOf, codeOf, readPage, readPages, relativeLinksOf } from './pages.ts';

const MANUAL = readPages('*.md', 'docs/*.md');
const ALL_PAGES = [...MANUAL, ...readPages('examples/**/*.md')];
/** setup.test.ts runs this one, since it starts from a bare hub. */
const TUTORIAL = 'docs/getting-started.md';
/** Blocks in the first two are run. A block marked `bash` or `yml` would escape that. */
const LANGUAGES = ['sh', 'yaml', 'ts', 'json', 'diff', 'mermaid', 'text', ''];
const COMMANDS = newProgram(async () => {}).commands;

/** The name of the command that the real command tree takes these words for. Throws on wrong usage. */
async function parsed(words: readonly string[]): Promise<string | undefined> {
  let command: string | undefined;
  await newProgram(async (name) => {
    command = name;
  }).parseAsync(words, { from: 'user' });
  return command;
}

describe.each(ALL_PAGES)('$path', (page) => {
  test('links to files and headings that exist', () => {
    const isBroken = (link: string): boolean => {
      const [file, anchor] = link.split('#');
      const path = file ? join(dirname(page.path), file) : page.path;
      if (!existsSync(join(ROOT, path))) return true;
      return anchor !== undefined && path.endsWith('.md') && !anchorsOf(readPage(path)).includes(anchor);
    };
    expect(relativeLinksOf(page).filter(isBroken)).toEqual([]);
  });

  test('marks each block with a known language', () => {
    expect(page.blocks.filter(({ language }) => !LANGUAGES.includes(language))).toEqual([]);
  });

  test('names only commands and flags that exist', () => {
    const unknown = Array.from(page.prose.matchAll(/`(?:kubeferry|kubectl ferry) ([a-z]+)([^`]*)`/g)).filter(
      ([, name, rest]) => {
        const help = COMMANDS.find((command) => command.name() === name)?.helpInformation();
        const flags: string[] = help?.match(/(?<= )--?[A-Za-z][\w-]*/g) ?? [];
        return !help || rest!.match(/(?<=[ [])--?[A-Za-z][\w-]*/g)?.some((flag) => !flags.includes(flag));
      },
    );
    expect(unknown.map(([text]) => text)).toEqual([]);
  });
});

test('the page on the command line names every command and flag', () => {
  const words = readPage('docs/cli.md').prose.split(/[^\w-]+/);
  const missing = COMMANDS.flatMap((command) => [
    [command.name()],
    ...command.options.map(({ long, short }) => [long, short]),
  ]).filter((spellings) => !spellings.some((word) => word && words.includes(word)));
  expect(missing).toEqual([]);
});

describe('blocks', () => {
  const fleet = useFleet({ targets: ['staging', 'prod'] });
  const lab = usePlane();
  const user = useUser(() => fleet.hub.plane.kubeconfig);

  beforeAll(async () => {
    for (const [name, target] of Object.entries(fleet.targets)) {
      await fleet.hub.patch(targetCluster(name), { metadata: { labels: { env: name, region: 'eu' } } });
      await target.apply(namespace('web'));
      user.write(`${name}.yaml`, target.plane.kubeconfig);
    }
    const { url, ca, token } = lab;
    user.write('.kube/config', [kubeconfig({ server: url, 'certificate-authority-data': btoa(ca) }, { token }, 'lab')]);
    // The folder also stands for a fresh clone.
    symlinkSync('.', join(user.folder, 'kubeferry'));
    symlinkSync(join(ROOT, 'examples'), join(user.folder, 'examples'));
  });

  /**
   * What needs AWS or a registry, takes minutes or never ends is written down and not run. With no other program on the
   * PATH, a page that brings in a new one fails here and cannot reach the network.
   */
  const PRELUDE = `
    ln -sf $(type -P cat mkdir mv sed grep) .bin/
    PATH=$PWD/.bin HOME=$PWD NOTES=$PWD/.notes
    note() { printf '%s\\t' "$@" >>"$NOTES"; echo >>"$NOTES"; }
    git() { note git "$@"; }
    npm() { note npm "$@"; }
    grype() { note grype "$@"; }
    node() { note node "$@"; }
    npx() { if [[ $1 == kubeferry ]]; then "$@"; else note npx "$@"; fi; }
    kubectl() { if [[ $1 == ferry ]]; then kubeferry "\${@:2}"; else command kubectl "$@"; fi; }
    kubeferry() {
      case " $* " in
        *' --eks'* | *' --stack'* | *' --watch '* | *' -w '* | *' redrive '* | *' demo '* | *' run '*) note kubeferry "$@" ;;
        *) command kubeferry "$@" ;;
      esac
    }`;

  function checkNpm([verb, ...rest]: string[]): void {
    if (['ci', 'install', 'link', 'pack'].includes(verb!)) return;
    const [script, ...args] = verb === 'run' ? rest : [verb, ...rest];
    expect(Object.keys(manifest.scripts)).toContain(script);
    const entry = (manifest.scripts as Any)[script!].match(/test\/\S+\.ts$/)?.[0];
    for (const flag of args.filter((word) => entry && /^--\w/.test(word)))
      expect(readFileSync(join(ROOT, entry), 'utf8')).toMatch(new RegExp(`${flag}\\b|\\b${flag.slice(2)}:`));
  }

  /** A deployment is synthesized, and each setting must reach the template. */
  function checkCdk(words: string[]): void {
    const args = words.map((word) => word.replace('ARN_FROM_ABOVE', 'arn:aws:iam::111111111111:role/functions'));
    const options = { context: { type: 'string', short: 'c', multiple: true, default: [] as string[] } } as const;
    const { positionals, values } = parseArgs({ args, options, allowPositionals: true });
    expect(positionals.join(' ')).toMatch(/^cdk (deploy|synth)$/);
    const context: Record<string, string> = Object.fromEntries(values.context.map((pair) => pair.split(/=(.*)/)));
    const template = JSON.stringify(synthesize(context).template);
    for (const value of Object.values(context).flatMap((list) => list.split(','))) expect(template).toContain(value);
  }

  const CHECKS: Record<string, (args: string[]) => unknown> = {
    kubeferry: async (args) => expect(args).toContain(await parsed(args)),
    npm: checkNpm,
    npx: checkCdk,
    node: ([file]) => expect(existsSync(join(ROOT, file!)), file).toBe(true),
    grype: ([source]) => expect(existsSync(join(ROOT, source!.replace('sbom:node_modules/kubeferry/', '')))).toBe(true),
    git: ([verb]) => expect(verb).toBe('clone'),
  };

  const withShell = MANUAL.filter((page) => page.path !== TUTORIAL && codeOf(page, 'sh').length > 0);
  test.each(withShell)('the commands of $path run, or are at least well formed', async (page) => {
    onTestFinished(() => fleet.hub.delete(targetCluster('lab')));
    user.write('manifests/settings.yaml', [configMap(undefined, await fleet.scratch())]);
    const notes = user.write('.notes', '');
    await user.shell([PRELUDE, ...codeOf(page, 'sh'), 'wait'].join('\n'));
    for (const line of readFileSync(notes, 'utf8').split('\t\n').slice(0, -1)) {
      const [program, ...args] = line.split('\t');
      await CHECKS[program!]!(args);
    }
  });

  async function checkObject(whole: Any): Promise<void> {
    const flags = ['--server-side', '--force-conflicts', '--dry-run=server', '--validate=strict', '-o', 'name'];
    const name = await kubectl(fleet.hub.plane, ['apply', '-f', '-', ...flags], JSON.stringify(whole));
    expect(name.trim().split('/')[1]).toBe(whole.metadata.name);
  }

  /** The hub must accept it, and the clusters what it makes of a Deployment. */
  async function checkSpec(spec: Any): Promise<void> {
    const web = deployment('web', 'web');
    web.spec.template.spec.containers = ['web', 'debug'].map((name) => ({ name, image: name }));
    user.write('spec.yaml', [spec]);
    const text = await user.runs('push part -f - --bundle spec.yaml --all-clusters --dry-run', [web]);
    expect(text).not.toContain('warning');
  }

  function checkTemplates(part: Any): void {
    const filled = fillTemplates(object('example.com/v1', 'Thing', 'thing', part), {
      cluster: { name: 'prod', labels: { env: 'prod', region: 'eu' }, annotations: {} },
      inputs: { settings: {}, nodes: { pool: 'web' } },
      targetNamespace: 'web',
      secretInputs: [],
    });
    expect(JSON.stringify(part), 'neither an object, nor part of a Bundle, nor templates').toContain('{{ferry');
    expect(filled.error).toBeUndefined();
  }

  test.each(MANUAL.filter((page) => codeOf(page, 'yaml').length > 0))('the YAML of $path is valid', async (page) => {
    const documents: Any[] = codeOf(page, 'yaml').flatMap((code) => parseYaml(code, page.path));
    for (const document of documents) {
      const spec = document.spec ?? document;
      if (document.kind) await checkObject(document);
      else if (Object.keys(spec).some((field) => field in bundleSpec.shape)) await checkSpec(spec);
      else checkTemplates(document);
    }
  });
});
