import { once } from 'node:events';
import { existsSync, mkdirSync, mkdtempSync, rmSync, symlinkSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename, delimiter, dirname, join, resolve } from 'node:path';
import { startReaper } from './reaper.ts';

export type Tool =
  | 'etcd'
  | 'etcdctl'
  | 'kube-apiserver'
  | 'kube-controller-manager'
  | 'kubectl'
  | 'helm'
  | 'kustomize'
  | 'flux'
  | 'oras'
  | 'cosign'
  | 'sops';

/** Conda packages that are installed together, under one name in the cache. */
interface Environment {
  name: string;
  packages: string[];
}

const KUBERNETES_VERSIONS = ['1.34', '1.33'];
const INSTALLERS = ['micromamba', 'mamba', 'conda'];
const installs = new Map<string, Promise<void>>();

/** The path of a program: from KUBEBUILDER_ASSETS, or else from the user's cache, where it is installed on first use. */
export async function toolPath(name: Tool): Promise<string> {
  const assets = process.env.KUBEBUILDER_ASSETS;
  if (assets && existsSync(join(assets, name))) return resolve(assets, name);
  const environment = environmentOf(name);
  const prefix = cachePath(environment.name);
  const path = join(prefix, 'bin', name);
  if (existsSync(path)) return path;

  const pending = installs.get(prefix) ?? install(name, environment, prefix).finally(() => installs.delete(prefix));
  installs.set(prefix, pending);
  await pending;
  return path;
}

export function cachePath(name: string): string {
  return resolve(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'kubeferry', name);
}

function environmentOf(tool: Tool): Environment {
  if (tool === 'helm' || tool === 'kustomize') {
    return { name: 'helm-4-kustomize-5', packages: ['kubernetes-helm=4', 'kustomize=5'] };
  }
  if (tool === 'oras' || tool === 'cosign') return { name: 'oras-1-cosign-3.0', packages: ['oras=1', 'cosign=3.0'] };
  if (tool === 'flux') return { name: 'flux-2.8', packages: ['flux=2.8'] };
  if (tool === 'sops') return { name: 'sops-3', packages: ['go-sops=3'] };
  const version = process.env.KUBEFERRY_KUBERNETES || '1.34';
  if (!KUBERNETES_VERSIONS.includes(version)) {
    throw new Error(`KUBEFERRY_KUBERNETES is ${JSON.stringify(version)}; use ${KUBERNETES_VERSIONS.join(' or ')}`);
  }
  return {
    name: `kubernetes-${version}`,
    packages: [`kubernetes-server=${version}`, `kubernetes-client=${version}`, 'etcd'],
  };
}

/** A conda environment cannot be moved, so each install has a directory of its own and a link marks the finished one. */
async function install(tool: Tool, { packages }: Environment, prefix: string): Promise<void> {
  const installer = findInstaller(tool);
  process.stderr.write(`Installing ${packages.join(', ')} from conda-forge into ${prefix}\n`);
  mkdirSync(dirname(prefix), { recursive: true });
  const attempt = mkdtempSync(`${prefix}.`);
  const reaper = startReaper(attempt);
  try {
    const source = ['--override-channels', '--channel', 'conda-forge'];
    const args = ['create', '--yes', '--quiet', '--prefix', join(attempt, 'env'), ...source, ...packages];
    const child = reaper.spawn(installer, args, { stdio: ['ignore', 'pipe', 'pipe'] });
    let output = '';
    for (const stream of [child.stdout, child.stderr])
      stream?.setEncoding('utf8').on('data', (text) => (output += text));
    const [code] = await once(child, 'close');
    if (code !== 0 || !existsSync(join(attempt, 'env', 'bin', tool))) {
      throw new Error(`${installer} could not install ${packages.join(', ')}:\n${output.trim()}\n${alternative(tool)}`);
    }
  } catch (error) {
    await reaper.reap();
    throw error;
  }
  reaper.dismiss();
  if (!publish(attempt, prefix, tool)) rmSync(attempt, { recursive: true });
}

/** Links the prefix to a finished install. False when another process has got there first. */
function publish(attempt: string, prefix: string, tool: Tool): boolean {
  try {
    symlinkSync(join(basename(attempt), 'env'), prefix);
    return true;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'EEXIST') throw error;
    if (existsSync(join(prefix, 'bin', tool))) return false;
    // The link leads to an install that has since lost files.
    rmSync(prefix, { force: true });
    return publish(attempt, prefix, tool);
  }
}

/** The first of these programs that is on the PATH. */
export function findOnPath(names: readonly string[]): string | undefined {
  const directories = (process.env.PATH ?? '').split(delimiter).filter(Boolean);
  return names.flatMap((name) => directories.map((directory) => resolve(directory, name))).find(existsSync);
}

function findInstaller(tool: Tool): string {
  const found = findOnPath(INSTALLERS);
  if (found) return found;
  throw new Error(
    `kubeferry needs ${tool}. Install micromamba, mamba or conda, and kubeferry will ` +
      `fetch it from conda-forge (https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html).\n${alternative(tool)}`,
  );
}

function alternative(tool: Tool): string {
  return `Or set KUBEBUILDER_ASSETS to a directory that holds ${tool}.`;
}
