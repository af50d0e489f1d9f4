import { execFile } from 'node:child_process';
import { mkdtempSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { once } from '../../lib/base/once.ts';
import { messageOf } from '../../lib/kube/errors.ts';
import type { Command } from '../../lib/programs/run.ts';
import { UnavailableError } from '../../lib/renderer/build.ts';
import type { Programs } from '../../lib/renderer/builder.ts';
import { lazyRenderer } from '../../lib/renderer/lazy.ts';
import type { Renderer } from '../../lib/renderer/renderer.ts';
import { startReaper } from './reaper.ts';
import { findOnPath, toolPath } from './toolchain.ts';

/** The major versions that the render function has. Helm 3 cannot be given a cluster's exact capabilities. */
const PROGRAMS = {
  helm: { major: 4, versionArgs: ['version', '--short'], args: [] },
  kustomize: { major: 5, versionArgs: ['version'], args: ['build'] },
} as const;

/** Programs run with an empty environment, so a version manager's shim that needs one does not count. */
async function majorVersionOf(path: string, args: readonly string[]): Promise<number> {
  const ran = promisify(execFile)(path, args, { env: { PATH: '/dev/null', HOME: '/dev/null' }, timeout: 10_000 });
  const { stdout } = await ran.catch(() => ({ stdout: '' }));
  return Number(/(\d+)\.\d+/.exec(stdout)?.[1] ?? 0);
}

async function find(name: keyof typeof PROGRAMS): Promise<Command> {
  const { major, versionArgs, args } = PROGRAMS[name];
  const own = findOnPath([name]);
  if (own && (await majorVersionOf(own, versionArgs)) >= major) return [own, ...args];
  const path = await toolPath(name).catch((error) => {
    throw new UnavailableError(
      `the PATH has no ${name} ${major}; install it, and it is used at once. ${messageOf(error)}`,
    );
  });
  return [path, ...args];
}

/** Values may be secret, so the reaper removes the folder even if this process is killed in the middle of a render. */
const scratch = once(() => {
  const folder = mkdtempSync(join(tmpdir(), 'kubeferry-renders-'));
  startReaper(folder);
  return folder;
});

/** Helm and kustomize from the user's PATH, or else from the toolchain cache. A search that fails is made again. */
export function localPrograms(): Programs {
  const found = new Map<string, Promise<Command>>();
  const command = (name: keyof typeof PROGRAMS) => (): Promise<Command> =>
    found.getOrInsertComputed(name, () =>
      find(name).catch((error) => {
        found.delete(name);
        throw error;
      }),
    );
  return { helm: command('helm'), kustomize: command('kustomize'), scratch };
}

/** Renders in child processes of this one. */
export function localRenderer(): Renderer {
  return lazyRenderer(async () => (await import('../../lib/renderer/builder.ts')).processBuilder(localPrograms()));
}
