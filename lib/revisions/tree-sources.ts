// The sources of a revision that are rendered for each cluster, and what such a source gives for one cluster.

import type { HelmSpec } from '../api/types.ts';
import { digestOf, type JsonObject } from '../base/json.ts';
import type { Manifest } from '../manifests/manifest.ts';
import type { PulledFiles } from '../origins/pulled.ts';
import { treeDigest } from '../trees/tree.ts';

/** Helm values with their templates not yet filled in. */
export interface Values {
  readonly values: JsonObject;
  /** Those of them that came from a Secret or were decrypted. */
  readonly secrets?: readonly string[];
  /** The name and key of the Secret in `valuesFrom` that holds them, unless `push` made that Secret. */
  readonly secretKey?: string;
}

/** A values file whose path depends on the cluster. */
export interface ValuesPath {
  readonly files: string;
  readonly path: string;
  readonly optional?: boolean;
}

export interface ChartSettings extends Pick<HelmSpec, 'valuesFiles' | 'crds' | 'lookupSecretsIn'> {
  readonly releaseName: string;
  /** A later layer wins. */
  readonly layers: readonly (Values | ValuesPath)[];
}

/** A chart, a kustomization or a folder of manifests. Which of them, only the path for a cluster tells. */
export interface TreeSource {
  /** The digest of its files, which the revision holds. */
  readonly files: string;
  readonly path: string;
  /** Set if the spec has `helm`, so that the path must hold a chart. */
  readonly isChart?: true;
  readonly helm: ChartSettings;
  readonly substitute?: Readonly<Record<string, string>>;
}

/** What one TreeSource gives for one set of inputs. */
export interface TreeRendering {
  readonly manifests: readonly Manifest[];
  /** The manifest files that hold no object. */
  readonly blankFiles: readonly string[];
  /** Values that no message may show. */
  readonly secrets: readonly string[];
  /** Helm or a substitution was given a secret value, so any field may have been made from one. */
  readonly readSecrets: boolean;
}

export function filesDigest({ tree, secrets, gaps }: PulledFiles): string {
  return digestOf([treeDigest(tree), secrets, gaps]);
}
