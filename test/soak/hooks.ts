import { Fleet } from '../support/fleet.ts';
import { type Cut, cutEachRequest, WRITE_CUTS } from '../support/hook-cuts.ts';
import { startJobRunner } from '../support/hook-runs.ts';
import { refusal } from '../support/proxy.ts';

const LANES = 3;
/** When a read of the watcher's is cut, only the next sweep notices that a Job has finished. */
const SWEEP_MS = 5000;
const READ_CUTS: readonly Cut[] = [
  { name: 'before read', picks: ({ isWrite }) => !isWrite, verdicts: ['reset'] },
  { name: 'after read', picks: ({ isWrite }) => !isWrite, verdicts: ['reset-after'] },
  { name: '500 to read', picks: ({ isWrite }) => !isWrite, verdicts: [refusal(500, 'InternalError', 'etcd is down')] },
];

/** Each hook must run once for a revision, whichever request to the target is cut. */
export async function hooks(isPicked: (name: string) => boolean): Promise<string[]> {
  const cuts = [...WRITE_CUTS, ...READ_CUTS].filter(({ name }) => isPicked(name));
  if (cuts.length === 0) return ['hooks: no cut matches'];
  const [fleet, failures] = [new Fleet({ sweepMs: SWEEP_MS }), [] as string[]];
  let stopJobs: (() => Promise<void>) | undefined;
  try {
    await fleet.start();
    stopJobs = startJobRunner(fleet);
    for (const cut of cuts) {
      const { struck, violations } = await cutEachRequest(fleet, [cut], LANES);
      console.log(`hooks: ${cut.name}, ${struck} requests struck, ${violations.length} failed`);
      failures.push(...violations, ...(struck === 0 ? [`${cut.name}: no request was struck`] : []));
    }
    return failures;
  } finally {
    await stopJobs?.();
    await fleet.stop();
  }
}
