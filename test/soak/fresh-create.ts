import { newTotals, playHistory } from '../oracle/fresh-create.ts';
import { applicationSubjects, builtInSubjects } from '../oracle/subjects.ts';
import { hasCases } from '../support/cases.ts';
import { Fleet } from '../support/fleet.ts';
import { bundle } from '../support/objects.ts';

const STEPS = 16;
const RELEASES = ['podinfo', 'metrics-server', 'ingress-nginx/v2', 'metallb/v2', 'kube-prometheus/v2'];

/** Every fourth history is of the real applications. Histories start, from `firstSeed` on, until the time is up. */
export async function freshCreate(firstSeed: number, minutes: number): Promise<string[]> {
  if (!hasCases) console.log('SKIPPED: the real applications are not here, so only the built-in kinds are played');
  const [totals, failures, fleet] = [newTotals(), [] as string[], new Fleet()];
  const endAt = Date.now() + minutes * 60_000;
  try {
    await fleet.start();
    for (let seed = firstSeed; Date.now() < endAt; seed++) {
      const manifests =
        hasCases && seed % 4 === 0 ? RELEASES.flatMap(applicationSubjects) : [1, 2, 3, 4].flatMap(builtInSubjects);
      const violations = await playHistory(fleet, { seed, steps: STEPS, manifests }, totals);
      const replay = `replay: npm run soak -- --part fresh-create --seed ${seed} --minutes 1`;
      if (violations.length > 0) failures.push(`${violations.join('\n')}\n  ${replay}`);
      for (const violation of violations) console.log(violation);
      console.log(`fresh-create: seed ${seed}, ${JSON.stringify(totals)}, ${failures.length} failed`);
      await fleet.hub.patch(bundle(`h${seed}`), { metadata: { annotations: { 'kubeferry.dev/orphan': 'true' } } });
      await fleet.remove(`h${seed}`);
    }
    return failures;
  } finally {
    await fleet.stop();
  }
}
