// The last release, built from this repository's history, for tests of what it leaves behind.
import { execFile, spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { cachePath } from '../../infra/local/toolchain.ts';

const ROOT = join(import.meta.dirname, '../..');

export const RELEASE = { version: '0.1.0', commit: '4cc1d00' };

/** False in a shallow clone, and in a copy without its history. */
export const hasRelease =
  spawnSync('git', ['cat-file', '-e', `${RELEASE.commit}^{commit}`], { cwd: ROOT }).status === 0;

/** The path of the release's `kubeferry`. It is built into the user's cache on first use, with its own locked libraries. */
export async function releasedCommand(): Promise<string> {
  const built = cachePath(`release-${RELEASE.commit}`);
  const command = join(built, 'dist/kubeferry.js');
  if (existsSync(command)) return command;
  mkdirSync(dirname(built), { recursive: true });
  const source = mkdtempSync(`${built}.`);
  const run = (cwd: string, program: string, ...args: string[]) => promisify(execFile)(program, args, { cwd });
  try {
    await run(ROOT, 'git', 'archive', '--output', join(source, 'source.tar'), RELEASE.commit);
    await run(source, 'tar', '-xf', 'source.tar');
    // The release's `prepare` script builds it.
    await run(source, 'npm', 'ci', '--include=dev', '--ignore-scripts=false', '--prefer-offline', '--no-audit');
    rmSync(join(source, 'node_modules'), { recursive: true });
    if (!existsSync(command)) renameSync(source, built);
  } finally {
    rmSync(source, { recursive: true, force: true });
  }
  return command;
}
