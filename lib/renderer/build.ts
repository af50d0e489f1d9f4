import type { Output } from '../helm/output.ts';
import type { HelmSettings, Lookup } from '../helm/settings.ts';
import type { Tree } from '../trees/tree.ts';
import type { RenderOptions } from './renderer.ts';

/** The part of a render that needs Helm or kustomize. `tree` has only the files that `path` reaches. */
export type Build = { readonly tree: Tree; readonly path: string } & (
  | { readonly type: 'helm'; readonly helm: HelmSettings }
  | { readonly type: 'kustomize'; readonly folders: readonly string[] }
);

/** `error` may quote secret values. `unanswered` are the lookups that were taken to find nothing. */
export type BuildResult = { readonly unanswered: readonly Lookup[] } & (
  | { readonly output: Output }
  | { readonly error: string }
);

export type Builder = (build: Build, options: RenderOptions) => Promise<BuildResult>;

/** Helm, kustomize or the render function is not installed. The message says what to install. */
export class UnavailableError extends Error {
  override readonly name = 'UnavailableError';
}
