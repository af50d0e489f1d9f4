import type { LabelSelector } from '../../lib/kube/selector.ts';
import { UsageError } from '../../lib/operations/errors.ts';
import type { SpecUpdate } from '../../lib/operations/push/proposal.ts';
import type { BundleOptions } from './bundle-options.ts';

/** The flags that `push` and `diff` share. */
export interface PushInputOptions extends BundleOptions {
  readonly filename?: string[];
  readonly kustomize?: string;
  readonly bundle?: string;
  readonly cluster?: string[];
  readonly selector?: LabelSelector;
  readonly allClusters?: boolean;
  readonly targetNamespace?: string;
  readonly recreate?: boolean;
  readonly takeOver?: boolean;
  readonly allowDeselect?: boolean;
  readonly force?: boolean;
  readonly allowPrune?: boolean;
}

export function checkPushUsage({ filename, kustomize, bundle, force }: PushInputOptions): void {
  if (!filename && kustomize === undefined && bundle === undefined && !force) {
    throw new UsageError('name the manifests with -f or -k, or a Bundle with --bundle');
  }
  if (bundle === '-' && filename?.includes('-'))
    throw new UsageError('-f and --bundle cannot both read standard input');
  if (kustomize === '') throw new UsageError('-k names no folder');
}

/** The changes to a Bundle's spec that the flags ask for. */
export function specUpdateOf(options: PushInputOptions): SpecUpdate {
  const { cluster, selector, allClusters, targetNamespace, recreate, takeOver, allowDeselect, allowPrune } = options;
  const clusterSelector = allClusters ? {} : selector;
  return {
    force: options.force,
    clusterNames: cluster,
    clusterSelector,
    targetNamespace,
    recreate,
    takeOver,
    allowDeselect,
    allowPrune,
  };
}
