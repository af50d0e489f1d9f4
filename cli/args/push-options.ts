import type { LabelSelector } from '../../lib/kube/selector.ts';
import { UsageError } from '../../lib/operations/errors.ts';
import type { SpecUpdate } from '../../lib/operations/push/proposal.ts';
import type { BundleOptions } from './bundle-options.ts';

/** The flags that `push` and `diff` share. */
export interface PushInputOptions extends BundleOptions {
  readonly filename?: string[];
  readonly kustomize?: string;
  readonly chart?: string;
  readonly version?: string;
  readonly values?: string[];
  readonly set?: string[];
  readonly setString?: string[];
  readonly releaseName?: string;
  readonly plainHttp?: boolean;
  readonly createNamespace?: boolean;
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

export function checkPushUsage(options: PushInputOptions): void {
  const { filename, kustomize, chart, values, bundle, force } = options;
  if (
    chart === undefined &&
    (options.version ?? values ?? options.set ?? options.setString ?? options.releaseName) !== undefined
  )
    throw new UsageError('--version, --values, --set, --set-string and --release-name go with --chart');
  if (chart === '') throw new UsageError('--chart names no chart');
  if (values?.includes('-') && [bundle, ...(filename ?? [])].includes('-'))
    throw new UsageError('--values cannot read standard input along with -f or --bundle');
  if (!filename && kustomize === undefined && chart === undefined && bundle === undefined && !force) {
    throw new UsageError('name the manifests with -f or -k, a chart with --chart, or a Bundle with --bundle');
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
    createNamespace: options.createNamespace,
    recreate,
    takeOver,
    allowDeselect,
    allowPrune,
  };
}
