import { isDeepStrictEqual } from 'node:util';
import type { Fleet } from './fleet.ts';
import { lifecycle } from './hook-runs.ts';
import { annotated, configMap, job } from './objects.ts';
import type { ProxiedRequest, Verdict } from './proxy.ts';

export interface Cut {
  readonly name: string;
  /** The requests of a revision that take turns at being cut. */
  readonly picks: (request: ProxiedRequest) => boolean;
  /** For the request whose turn it is, and for the picked ones that follow it. */
  readonly verdicts: readonly Verdict[];
}

function manifestsOf(ns: string, version: number) {
  const hook = (name: string, events: string, deletes: string) =>
    annotated(job(ns, name, 'app:1'), { 'helm.sh/hook': events, 'helm.sh/hook-delete-policy': deletes });
  return [
    configMap(ns, 'app', { version: `${version}` }),
    hook('migrate', 'pre-install,pre-upgrade', 'hook-succeeded'),
    hook('check', 'post-install,post-upgrade', 'before-hook-creation'),
  ];
}

/**
 * Delivers revisions with two hooks, and cuts another request to the target in each, until each picked request has had
 * its turn. A retry waits a second, so `lanes` Bundles share the requests of one cut. Jobs must finish by themselves.
 */
export async function cutEachRequest(fleet: Fleet, cuts: readonly Cut[], lanes: number) {
  const interceptors = new Map<string, (request: ProxiedRequest) => Verdict>();
  fleet.target.proxy.intercept((request) => {
    const ns = interceptors.keys().find((name) => RegExp(`\\b${name}\\b`).test(request.path + request.body));
    return request.isWatch ? undefined : interceptors.get(ns ?? '')?.(request);
  });
  const result = { struck: 0, violations: [] as string[] };
  const play = async ({ name, picks, verdicts }: Cut, lane: number): Promise<void> => {
    const ns = await fleet.scratch();
    let revision = 0;
    const deliver = async (title: string): Promise<void> => {
      const from = fleet.target.proxy.requests.length;
      await fleet.put(ns, manifestsOf(ns, ++revision));
      await fleet.reaches(ns, 'Ready', 'Ready');
      const runs = lifecycle(fleet, ns, from).filter((line) => line.startsWith('+jobs/'));
      if (!isDeepStrictEqual(runs, ['+jobs/migrate', '+jobs/check'])) result.violations.push(`${title}: ${runs}`);
    };
    await deliver('with no cut');
    for (let [index, picked] = [lane, Infinity]; index < picked; index += lanes) {
      picked = 0;
      interceptors.set(ns, (request) => (picks(request) ? verdicts[picked++ - index] : undefined));
      await deliver(`${name} ${index + 1}`);
      if (picked > index) result.struck++;
    }
  };
  await Promise.all(cuts.flatMap((cut) => Array.from({ length: lanes }, (_, lane) => play(cut, lane))));
  fleet.target.proxy.intercept();
  return result;
}

/** A pass that has died stores nothing more, so the write after a lost answer is cut too. */
export const WRITE_CUTS: readonly Cut[] = [
  { name: 'before write', picks: ({ isWrite }) => isWrite, verdicts: ['reset'] },
  { name: 'after write', picks: ({ isWrite }) => isWrite, verdicts: ['reset-after', 'reset'] },
];
