import { posix } from 'node:path';
import { newCache } from '../base/cache.ts';
import { InFlight } from '../base/in-flight.ts';
import { toJson } from '../base/json.ts';
import { chartInputs } from '../helm/chart-files.ts';
import type { Lookup, LookupAnswer, LookupReader } from '../helm/settings.ts';
import { requireBuildable } from '../kustomize/build.ts';
import { substitutingReader } from '../kustomize/substitute.ts';
import { walkKustomizations } from '../kustomize/walk.ts';
import { SourceError } from '../manifests/manifest.ts';
import { redact } from '../redact/redact.ts';
import { type Tree, treeDigest } from '../trees/tree.ts';
import { newParseBudget } from '../yaml/budget.ts';
import { type Build, type Builder, type BuildResult, UnavailableError } from './build.ts';
import { type Contents, contentsOf } from './contents.ts';
import type { Rendered, Renderer, RenderFailed, RenderOptions, RenderRequest } from './renderer.ts';
import { secretsOf } from './secrets.ts';

const MESSAGE_LENGTH = 1500;

/** What is known of a request before any program runs. */
interface Plan {
  readonly contents: Contents;
  readonly build?: Build;
  readonly blank: readonly string[];
}

function planOf({ tree, path: requested, helm }: RenderRequest): Plan {
  const contents = contentsOf(tree, requested);
  const { path } = contents;
  if (contents.type === 'chart') {
    if (!helm) throw new SourceError(`${path || 'the source'} is a chart, which needs a release name and a namespace`);
    return {
      contents,
      blank: [],
      build: { type: 'helm', tree: chartInputs(tree, path, helm.valuesFiles ?? []), path, helm },
    };
  }
  const folders = contents.kustomizations;
  if (folders.length === 0) return { contents, blank: [] };
  const walk = walkKustomizations(tree, folders);
  requireBuildable(walk);
  return { contents, blank: [...walk.blank], build: { type: 'kustomize', tree: walk.reached, path, folders } };
}

function readAll({ tree, substitute = {} }: RenderRequest, { contents, blank }: Plan, built?: BuildResult): Rendered {
  if (built && 'error' in built) throw new SourceError(built.error);
  const read = substitutingReader(substitute, newParseBudget());
  const blankFiles = [...blank];
  const fromFiles = (contents.type === 'chart' ? [] : contents.files).flatMap((file) => {
    const manifests = read(tree.get(file) ?? '', file);
    if (manifests.length === 0) blankFiles.push(file);
    return manifests;
  });
  const fromBuild = (built?.output.documents ?? []).flatMap(({ text, origin, fromCrds }) =>
    read(text, origin).map((manifest) => (fromCrds ? { ...manifest, fromCrds } : manifest)),
  );
  return {
    state: 'rendered',
    manifests: [...fromFiles, ...fromBuild],
    blankFiles: blankFiles.map((file) => posix.relative(`/${contents.path}`, `/${file}`) || posix.basename(file)),
    notes: built?.output.notes,
  };
}

/** Helm and kustomize say where at the start of an error and why at its end, so a long one loses its middle. */
function shortened(message: string): string {
  const half = MESSAGE_LENGTH / 2;
  return message.length > MESSAGE_LENGTH
    ? `${message.slice(0, half)} … ${message.slice(-half)}`.toWellFormed()
    : message;
}

function failureOf(error: unknown, request: RenderRequest, kustomized?: Tree): RenderFailed {
  if (error instanceof UnavailableError) return { state: 'failed', cause: 'Unavailable', message: error.message };
  if (!(error instanceof SourceError)) throw error;
  const message = redact(error.message, secretsOf(request, kustomized)).replace(/\s+/g, ' ');
  return { state: 'failed', cause: 'Invalid', message: shortened(message) };
}

/** A kustomization gives the same for every cluster that has it, whatever each substitutes afterwards. */
function sharingKustomizations(builder: Builder): Builder {
  const results = newCache<BuildResult>(32 * 2 ** 20, (result) => toJson(result).length);
  const running = new InFlight<string, BuildResult>();
  return async (build, options) => {
    if (build.type !== 'kustomize') return builder(build, options);
    const key = toJson([treeDigest(build.tree), build.path, build.folders]);
    const result = results.get(key) ?? (await running.share(key, () => builder(build, {})));
    if ('output' in result) results.set(key, result);
    return result;
  };
}

/** Reads plain manifests and substitutes in this process, and leaves Helm and kustomize to `builder`. */
export function newRenderer(builder: Builder): Renderer {
  const build = sharingKustomizations(builder);
  return {
    async render(request: RenderRequest, { read, signal }: RenderOptions = {}) {
      const answers: LookupAnswer[] = [...(request.helm?.answers ?? [])];
      const recorded: LookupReader | undefined =
        read &&
        (async (lookup) => {
          const body = await read(lookup);
          answers.push({ lookup, body });
          return body;
        });
      let plan: Plan | undefined;
      let lookups: readonly Lookup[] = [];
      let result: Rendered | RenderFailed;
      try {
        plan = planOf(request);
        const built = plan.build && (await build(plan.build, { read: recorded, signal }));
        lookups = built?.unanswered ?? [];
        result = readAll(request, plan, built);
      } catch (error) {
        const kustomized = plan?.build?.type === 'kustomize' ? plan.build.tree : undefined;
        result = failureOf(error, { ...request, helm: request.helm && { ...request.helm, answers } }, kustomized);
      }
      return lookups.length > 0 ? { state: 'needsLookups', lookups, ifAbsent: result } : result;
    },
  };
}
