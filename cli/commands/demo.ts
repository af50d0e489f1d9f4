import { setTimeout as sleep } from 'node:timers/promises';
import { startControlPlane } from '../../infra/local/control-plane.ts';
import { startPipeline } from '../../infra/local/pipeline.ts';
import { startQueues } from '../../infra/local/queues.ts';
import { toolPath } from '../../infra/local/toolchain.ts';
import { storedCredentials } from '../../lib/clusters/kubeconfig.ts';
import type { TelemetryEvent } from '../../lib/telemetry/events.ts';
import { simulateDeploymentStatus } from '../demo/deployment-status.ts';
import { heading, joinTargets, tour } from '../demo/tour.ts';
import { DemoWorkspace, shellQuoted } from '../demo/workspace.ts';
import { lazyEks } from '../input/eks.ts';
import { printEvent } from '../output/event-lines.ts';
import { paint, print, say } from '../output/terminal.ts';
import { waitForInterrupt } from '../wait/interrupt.ts';

const INTERRUPTED_CODE = 130;
/** Ctrl-C also kills the tour's child command, whose exit may arrive before this process gets the signal. */
const SIGNAL_LAG_MS = 100;

function printInstructions(setup: string): void {
  heading('Your turn. In another terminal:');
  const commands = [
    `. ${shellQuoted(setup)}`,
    'kubeferry status shop',
    'kubectl --context prod -n shop delete service storefront',
    '$EDITOR shop/storefront.yaml',
    'kubeferry diff shop -f shop/',
    'kubeferry push shop -f shop/ --wait ready',
  ];
  print(['', ...commands.map((command) => paint('cyan', `  ${command}`)), '']);
  say('What the functions do shows below. Ctrl-C stops and removes everything.');
}

/** Starts the clusters and runs the tour. `cleanups` collects what must be stopped, in the order of starting. */
async function runDemo(once: boolean, signal: AbortSignal, cleanups: (() => Promise<void>)[]): Promise<void> {
  say(
    'Starting three real API servers on this machine: a hub, staging and prod. They have no nodes, so a stand-in reports Deployments as available.',
  );
  const started = async <T extends { stop(): Promise<void> }>(starting: Promise<T>): Promise<T> => {
    const thing = await starting;
    cleanups.push(thing.stop);
    return thing;
  };
  const plane = (): ReturnType<typeof startControlPlane> => started(startControlPlane());
  const [hub, staging, prod, queues] = await Promise.all([plane(), plane(), plane(), started(startQueues())]);
  const workspace = new DemoWorkspace({ hub, staging, prod }, signal);
  for (const client of Object.values(workspace.targets)) simulateDeploymentStatus(client, signal);
  await workspace.kubeferry(['install']);
  await joinTargets(workspace);

  let isTouring = true;
  const telemetry = (event: TelemetryEvent): void => {
    if (!isTouring || event.type === 'error') printEvent(event);
  };
  const pipeline = startPipeline({
    hub: storedCredentials(hub.kubeconfig, 'the hub'),
    eks: lazyEks,
    queues,
    telemetry,
  });
  cleanups.push(pipeline.stop);
  await pipeline.ready;
  await tour(workspace);
  if (once) return heading('Every step was checked on the clusters themselves.');
  printInstructions(workspace.shellSetup(await toolPath('kubectl')));
  isTouring = false;
}

export async function run({ once = false }: { readonly once?: boolean }): Promise<number> {
  const stopping = new AbortController();
  const cleanups: (() => Promise<void>)[] = [];
  const interrupted = waitForInterrupt();
  const running = runDemo(once, stopping.signal, cleanups).catch(async (error: unknown) => {
    await sleep(SIGNAL_LAG_MS);
    throw error;
  });
  try {
    const code = await Promise.race([running.then(() => 0), interrupted.then(() => INTERRUPTED_CODE)]);
    if (!once) await interrupted;
    return code;
  } finally {
    stopping.abort();
    for (const stop of cleanups.toReversed()) await stop();
  }
}
