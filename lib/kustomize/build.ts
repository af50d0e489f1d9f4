import { LIMITS } from '../api/names.ts';
import { SourceError } from '../manifests/manifest.ts';
import { type Command, type ProgramOptions, type RunLimits, runLimited, withFiles } from '../programs/run.ts';
import type { Tree } from '../trees/tree.ts';
import { COPY_PREFIX, shownReference, type Walk, walkKustomizations } from './walk.ts';

/** kustomize's time grows with the square of the number of objects: 2,000 with common labels take 11 s. */
const KUSTOMIZE_LIMITS: RunLimits = {
  cpuSeconds: 30,
  seconds: 50,
  memoryBytes: 2 ** 30,
  outputBytes: LIMITS.manifestBytes,
};

const COPY_NAME = new RegExp(`${RegExp.escape(COPY_PREFIX)}[\\da-f]{12}-`, 'g');

/** Throws SourceError unless every reference is a file or folder of the tree. */
export function requireBuildable({ problems: [problem], missing }: Walk): void {
  if (problem) throw new SourceError(problem);
  const [base] = missing.values();
  if (base) throw new SourceError(`the remote base ${shownReference(base.reference)} has not been fetched`);
}

/** What `kustomize build` prints for the kustomizations in `folders`. Throws SourceError, which may quote their text. */
export async function buildKustomizations(
  kustomize: Command,
  tree: Tree,
  folders: readonly string[],
  { scratch, limits = KUSTOMIZE_LIMITS, signal }: ProgramOptions,
): Promise<string> {
  const walk = walkKustomizations(tree, folders);
  requireBuildable(walk);
  const files = [...new Map([...walk.reached, ...walk.checked])].map(
    ([path, bytes]) => [`tree/${path}`, bytes] as const,
  );
  const all = JSON.stringify({ resources: folders.map((folder) => `../tree/${folder}`) });
  const target = folders.length === 1 ? `tree/${folders[0]}` : 'all';
  return withFiles(scratch, [...files, ['all/kustomization.yaml', all]], async (folder) => {
    const ran = await runLimited([...kustomize, target], { name: 'kustomize', folder, limits, signal });
    if (ran.succeeded) return ran.stdout.toString();
    const cause = ran.stderr
      .replace(/^# Warning: .*\n/gm, '')
      .replace(/^error: /im, '')
      .replace(COPY_NAME, '');
    throw new SourceError(
      `kustomize: ${cause.replaceAll(`${folder}/tree/`, '').replaceAll(`${folder}/tree`, '.').trim()}`,
    );
  });
}
