import { execFile } from 'node:child_process';
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import type { ControlPlane } from '../../infra/local/control-plane.ts';
import { ETCD_FLAGS, FILES } from '../../infra/local/control-plane-flags.ts';
import { toolPath } from '../../infra/local/toolchain.ts';

/** Saves a snapshot of a control plane's etcd, and returns a function that restores it, resourceVersions and all. */
export async function snapshotEtcd(plane: ControlPlane): Promise<() => Promise<void>> {
  const path = await toolPath('etcdctl');
  const etcdctl = (...args: string[]) => promisify(execFile)(path, args, { cwd: plane.directory, env: {} });
  await etcdctl(`--endpoints=unix://${FILES.etcdSocket}`, 'snapshot', 'save', 'snapshot.db');
  return () =>
    plane.restartEtcd(async () => {
      rmSync(join(plane.directory, 'etcd'), { recursive: true });
      await etcdctl(
        'snapshot',
        'restore',
        'snapshot.db',
        ...ETCD_FLAGS.filter((flag) => /^--(data|initial)/.test(flag)),
      );
    });
}
