import type { HelmSettings, Lookup, LookupAnswer, LookupReader } from '../helm/settings.ts';
import type { SourcedManifest } from '../manifests/read.ts';
import type { Tree } from '../trees/tree.ts';

export interface RenderRequest {
  readonly tree: Tree;
  /** A folder or a file of the tree. `''` and `.` are the root. */
  readonly path: string;
  /** Needed if the path holds a chart, and unused otherwise. */
  readonly helm?: HelmSettings;
  /** Variables for `${NAME}`, filled in as Flux's `postBuild` does. With none, nothing is substituted. */
  readonly substitute?: Readonly<Record<string, string>>;
  /** Values that no error may show. The data of Secrets that `lookup` returned are hidden without being listed. */
  readonly secrets?: readonly string[];
}

/** `origin` is the object's template, its file, or the folder of its kustomization. */
export interface RenderedManifest extends SourcedManifest {
  /** The object is from a chart's `crds/` folder. */
  readonly fromCrds?: boolean;
}

export interface Rendered {
  readonly state: 'rendered';
  /** Of a chart: `crds/`, the other objects and then the hooks, each in Helm's order, without test hooks. May be empty. */
  readonly manifests: readonly RenderedManifest[];
  /** The manifest files that hold no object, by their path from `path`. A chart has none. */
  readonly blankFiles: readonly string[];
  /** The chart's NOTES.txt, rendered. It may hold secret values. */
  readonly notes?: string;
}

export interface RenderFailed {
  readonly state: 'failed';
  /** `Invalid`: the same request would fail again. `Unavailable`: Helm, kustomize or the function is not installed. */
  readonly cause: 'Invalid' | 'Unavailable';
  /** For the author. It shows no secret value. */
  readonly message: string;
}

export interface NeedsLookups {
  readonly state: 'needsLookups';
  readonly lookups: readonly Lookup[];
  /** The result if none of `lookups` finds anything, which then saves another run of Helm. */
  readonly ifAbsent: Rendered | RenderFailed;
}

export type RenderResult = Rendered | RenderFailed | NeedsLookups;

export interface RenderOptions {
  /** Lets a renderer in this process answer `lookup` while Helm waits. Use it through `renderWithLookups`. */
  readonly read?: LookupReader;
  readonly signal?: AbortSignal;
}

export interface Renderer {
  /** Throws only for a fault that is not the request's, and that is worth a retry. */
  render(request: RenderRequest, options?: RenderOptions): Promise<RenderResult>;
}

export interface AnsweredRender {
  readonly result: Rendered | RenderFailed;
  /** Every lookup that was answered, the request's own answers included. */
  readonly answers: readonly LookupAnswer[];
}
