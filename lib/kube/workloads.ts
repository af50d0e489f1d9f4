import { isRecord } from '../base/json.ts';
import { valueAt } from '../base/pointers.ts';
import type { KubeObject } from './objects.ts';

/** Where a Pod, the built-in workloads, a CronJob and most custom workloads keep their pod spec. */
const POD_SPEC_POINTERS = ['/spec', '/spec/template/spec', '/spec/jobTemplate/spec/template/spec'];

export interface PodSpec {
  readonly containers?: unknown;
  readonly initContainers?: unknown;
  readonly serviceAccountName?: string;
  readonly serviceAccount?: string;
}

/** The spec of the pods that the object runs. Undefined if it is not a workload. */
export function podSpecOf(object: KubeObject): PodSpec | undefined {
  const specs = POD_SPEC_POINTERS.map((pointer) => valueAt(object, pointer));
  return specs.find((spec): spec is PodSpec => isRecord(spec) && Array.isArray(spec.containers));
}
