import pMap from 'p-map';
import { TARGET_CLUSTERS } from '../../lib/api/resources.ts';
import type { TargetCluster } from '../../lib/api/types.ts';
import { Clusters } from '../../lib/clusters/clusters.ts';
import type { KubeClient } from '../../lib/kube/client.ts';
import { ignoreCodes } from '../../lib/kube/errors.ts';
import { UsageError } from '../../lib/operations/errors.ts';
import { type Check, check, ok } from '../doctor/check.ts';
import { checkCrds, checkPermissions, checkPolicies, checkWatcher, INSTALL } from '../doctor/hub.ts';
import { checkNotifiers } from '../doctor/notifiers.ts';
import { TargetChecker } from '../doctor/target.ts';
import { lazyEks } from '../input/eks.ts';
import { type HubOptions, openHub } from '../input/hub.ts';
import type { StackOptions } from '../input/stack.ts';
import { type Format, printData } from '../output/data.ts';
import { type Colour, type Line, paint, print, wrap } from '../output/terminal.ts';

export interface DoctorOptions extends HubOptions, StackOptions {
  readonly output?: Format;
}

const HUB_REMEDY = 'see that kubectl reaches the hub with the same --kubeconfig and --context';
const COLOURS: Readonly<Record<Check['state'], Colour>> = {
  ok: 'green',
  skipped: 'dim',
  warning: 'yellow',
  fault: 'red',
};
const GUTTER = 9;

async function checkFleet(hub: KubeClient): Promise<Check[]> {
  const version = async (): Promise<string> =>
    (await hub.request<{ gitVersion: string }>('GET', '/version')).gitVersion;
  const answers = await check('hub', async () => ok(`Kubernetes ${await version()}`), HUB_REMEDY);
  if (answers.state === 'fault') return [answers];
  let fleet: TargetCluster[] = [];
  const listFleet = async (): Promise<Omit<Check, 'subject'>> => {
    fleet = (await hub.list<TargetCluster>(TARGET_CLUSTERS).catch(ignoreCodes(404))) ?? [];
    return fleet.length > 0
      ? ok(`${fleet.length} joined`)
      : { state: 'warning', message: 'none has joined', remedy: 'run kubeferry join' };
  };
  const joined = await check('clusters', listFleet, HUB_REMEDY);
  const clusters = new Clusters(hub, lazyEks);
  const targets = new TargetChecker(clusters, fleet);
  const checkTarget = (cluster: TargetCluster): Promise<Check> =>
    check(`cluster ${cluster.metadata.name}`, () => targets.check(cluster), 'see that its API server is healthy');
  const checks = await Promise.all([
    answers,
    check('CRDs', () => checkCrds(hub), INSTALL),
    check('rights', () => checkPermissions(hub), HUB_REMEDY),
    check('gates', () => checkPolicies(hub), HUB_REMEDY),
    check('watcher', () => checkWatcher(hub, fleet), HUB_REMEDY),
    joined,
    checkNotifiers(hub),
    pMap(fleet, checkTarget, { concurrency: 64 }),
  ]);
  clusters.close();
  return checks.flat();
}

function checkLines({ state, subject, message, remedy }: Check): Line[] {
  const label = [paint(COLOURS[state], state), ' '.repeat(GUTTER - state.length)];
  return [
    ...wrap([...label, `${subject}: ${message}`], 0, GUTTER),
    ...(remedy ? wrap(`remedy: ${remedy}`, GUTTER, 2) : []),
  ];
}

/** Changes nothing. Exits with 1 if it finds a fault. */
export async function run(options: DoctorOptions): Promise<number> {
  if (options.region !== undefined && options.stack === undefined) throw new UsageError('--region goes with --stack');
  const hub = openHub(options);
  const queues = options.stack === undefined ? [] : (await import('../doctor/queues.ts')).checkQueues(options);
  const checks = (await Promise.all([checkFleet(hub), queues])).flat();
  const healthy = checks.every(({ state }) => state !== 'fault');
  if (options.output) await printData({ healthy, checks }, options.output);
  else print(checks.flatMap(checkLines));
  return healthy ? 0 : 1;
}
