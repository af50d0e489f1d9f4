import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll } from 'vitest';
import { ignoreCodes } from '../../lib/kube/errors.ts';
import type { Any } from './cluster.ts';
import type { Fleet } from './fleet.ts';
import { completedJobStatus, job, object } from './objects.ts';

export function failedJobStatus(): Any {
  const { startTime } = completedJobStatus();
  const conditions = ['FailureTarget', 'Failed'].map((type) => ({
    type,
    status: 'True',
    reason: 'BackoffLimitExceeded',
    lastTransitionTime: startTime,
  }));
  return { startTime, failed: 1, conditions };
}

async function finish({ target }: Fleet, one: Any): Promise<void> {
  const { image } = (one.spec.template ?? one).spec.containers[0];
  const [ofJob, phase] = image === 'fails' ? [failedJobStatus(), 'Failed'] : [completedJobStatus(), 'Succeeded'];
  const status = one.kind === 'Job' ? ofJob : { phase };
  const patch = { metadata: { resourceVersion: one.metadata.resourceVersion }, status };
  if (image !== 'hangs') await target.patch(one, patch, 'kubelet', 'status').catch(ignoreCodes(404, 409));
}

/** Stands in for the first target's kubelets: each Job and Pod succeeds, unless its image is `fails` or `hangs`. */
export function startJobRunner(fleet: Fleet): () => Promise<void> {
  let isStopped = false;
  const finishAll = async (): Promise<void> => {
    for (const type of [job('', '', ''), object('v1', 'Pod', '')]) {
      const all: Any[] = await fleet.target.client.list({ ...(await fleet.target.at(type)), namespace: undefined });
      const isNew = ({ status }: Any) => !status.startTime && (status.phase ?? 'Pending') === 'Pending';
      for (const one of all.filter(isNew)) await finish(fleet, one);
    }
  };
  const running = (async () => {
    while (!isStopped) await finishAll().then(() => sleep(40));
  })();
  return () => {
    isStopped = true;
    return running;
  };
}

export function useJobRunner(fleet: Fleet): void {
  let stop: (() => Promise<void>) | undefined;
  beforeAll(() => {
    stop = startJobRunner(fleet);
  });
  afterAll(() => stop?.());
}

/** The creates and deletes in a namespace that went through the first target's proxy, in order, as `+jobs/a` and `-jobs/a`. */
export function lifecycle(fleet: Fleet, ns: string, from = 0): string[] {
  return fleet.target.proxy.requests.slice(from).flatMap(({ method, path, status, body, isWrite }) => {
    const [, plural, name] = path.match(`/namespaces/${ns}/(\\w+)/?([^/]*)$`) ?? [];
    const isCreate = status === 201;
    if (
      !plural ||
      !isWrite ||
      body.includes('sh.helm.release') ||
      !(isCreate || (method === 'DELETE' && status === 200))
    )
      return [];
    return `${isCreate ? '+' : '-'}${plural}/${name || JSON.parse(body).metadata.name}`;
  });
}
