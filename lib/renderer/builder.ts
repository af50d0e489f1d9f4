import { availableParallelism } from 'node:os';
import { openChart } from '../helm/chart.ts';
import type { Output } from '../helm/output.ts';
import type { Lookup } from '../helm/settings.ts';
import { template } from '../helm/template.ts';
import { buildKustomizations } from '../kustomize/build.ts';
import { SourceError } from '../manifests/manifest.ts';
import type { Command, RunLimits } from '../programs/run.ts';
import type { Build, Builder, BuildResult } from './build.ts';
import { queuedByContent } from './queue.ts';
import type { RenderOptions } from './renderer.ts';

/** A program is asked for only when it is needed, which throws UnavailableError if there is none. */
export interface Programs {
  helm(): Promise<Command>;
  /** The command that takes a kustomization's folder. */
  kustomize(): Promise<Command>;
  /** The folder for the programs' temporary files. */
  scratch(): string;
}

/** Runs Helm and kustomize as child processes. `limits` take the place of each program's own. */
export function processBuilder(programs: Programs, limits?: RunLimits): Builder {
  const output = async (build: Build, options: RenderOptions, unanswered: Lookup[]): Promise<Output> => {
    const common = { ...options, limits, scratch: programs.scratch() };
    if (build.type === 'kustomize') {
      const text = await buildKustomizations(await programs.kustomize(), build.tree, build.folders, common);
      return { documents: [{ origin: `${build.path || '.'} (built)`, text }] };
    }
    const [helm, chart] = await Promise.all([
      programs.helm(),
      openChart(build.tree, build.path, build.helm.valuesFiles),
    ]);
    return template(helm, chart, build.helm, { ...common, onUnanswered: (lookup) => unanswered.push(lookup) });
  };
  const run = async (build: Build, options: RenderOptions): Promise<BuildResult> => {
    const unanswered: Lookup[] = [];
    try {
      return { output: await output(build, options, unanswered), unanswered };
    } catch (error) {
      if (!(error instanceof SourceError)) throw error;
      return { error: error.message, unanswered };
    }
  };
  return queuedByContent(run, availableParallelism() + 1);
}
