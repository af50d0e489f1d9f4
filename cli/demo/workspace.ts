import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import type { ControlPlane } from '../../infra/local/control-plane.ts';
import {
  buildKubeconfig,
  type KubeconfigContext,
  parseKubeconfig,
  selectContext,
  storedCredentials,
} from '../../lib/clusters/kubeconfig.ts';
import { KubeClient } from '../../lib/kube/client.ts';
import { paint, print, wrap } from '../output/terminal.ts';
import { FILES } from './shop.ts';

export type DemoTarget = 'staging' | 'prod';
export type DemoControlPlanes = Readonly<Record<'hub' | DemoTarget, ControlPlane>>;

/** The command that runs this program again. */
const KUBEFERRY = [process.execPath, resolve(process.argv[1] ?? '')] as const;

export function shellQuoted(word: string): string {
  return /^[\w./=,:-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

function kubeconfigOf(planes: DemoControlPlanes): string {
  const context = (name: keyof DemoControlPlanes): KubeconfigContext =>
    selectContext([parseKubeconfig(planes[name].kubeconfig, name)], name);
  return JSON.stringify(buildKubeconfig({ hub: context('hub'), staging: context('staging'), prod: context('prod') }));
}

/** The folder in which the demo runs its commands, and clients for the targets. It is deleted with the hub's files. */
export class DemoWorkspace {
  readonly targets: Readonly<Record<DemoTarget, KubeClient>>;
  readonly #folder: string;
  readonly #signal: AbortSignal;

  constructor(planes: DemoControlPlanes, signal: AbortSignal) {
    const open = (name: DemoTarget): KubeClient => new KubeClient(storedCredentials(planes[name].kubeconfig, name));
    this.targets = { staging: open('staging'), prod: open('prod') };
    this.#folder = join(planes.hub.directory, 'demo');
    this.#signal = signal;
    for (const [path, text] of Object.entries({ ...FILES, kubeconfig: kubeconfigOf(planes) })) this.#write(path, text);
  }

  /** Shows a command line and runs it. */
  async kubeferry(args: readonly string[], expected = 0): Promise<void> {
    print(wrap([paint('dim', '$'), paint('cyan', ` kubeferry ${args.map(shellQuoted).join(' ')}`)], 0, 4));
    const [node, script] = KUBEFERRY;
    const env = { ...process.env, KUBECONFIG: join(this.#folder, 'kubeconfig') };
    // The tour provokes an error on purpose, so stderr goes to stdout to keep the order of lines.
    const child = spawn(node, [script, ...args], {
      cwd: this.#folder,
      env,
      stdio: ['ignore', 1, 1],
      signal: this.#signal,
    });
    const [code] = await once(child, 'exit');
    if (code !== expected) throw new Error(`kubeferry ${args[0]} exited with ${code}, not ${expected}`);
  }

  edit(path: string, from: string, to: string): void {
    this.#write(path, readFileSync(join(this.#folder, path), 'utf8').replace(from, to));
    print(wrap(paint('dim', `# in ${path}, change "${from}" to "${to}"`), 0, 2));
  }

  remove(path: string): void {
    rmSync(join(this.#folder, path));
    print([[paint('dim', '$'), paint('cyan', ` rm ${path}`)]]);
  }

  /** Writes a script that sets up another shell for the demo, and gives its path. */
  shellSetup(kubectl: string): string {
    for (const [name, command] of Object.entries({ kubeferry: KUBEFERRY, kubectl: [kubectl] })) {
      this.#write(`bin/${name}`, `#!/bin/sh\nexec ${command.map(shellQuoted).join(' ')} "$@"\n`, 0o700);
    }
    const folder = shellQuoted(this.#folder);
    this.#write('env', `cd ${folder}\nexport KUBECONFIG=${folder}/kubeconfig\nexport PATH=${folder}/bin:"$PATH"\n`);
    return join(this.#folder, 'env');
  }

  #write(path: string, text: string, mode = 0o600): void {
    mkdirSync(dirname(join(this.#folder, path)), { recursive: true });
    writeFileSync(join(this.#folder, path), text, { mode });
  }
}
