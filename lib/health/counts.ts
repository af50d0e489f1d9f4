// Finds the counts in a status that fall short of what is wanted.
import { asCount, fewerThan, type Health, progressing, type Unstructured, worstOf } from './status.ts';

const COUNT = /^(ready|available|updated)((?:[A-Z][a-z]{1,20}){0,2}[A-Z][a-z]{1,20}(?:s|Count))$/;
/** What is available of anything else, such as addresses or warm servers, is a pool that falls as it is used. */
const NO_POOL = /(replicas|nodes|pods|instances|members)$/i;
const FRACTION = /^(\d{1,6}) ?\/ ?(\d{1,6})$/;

/** Compares `readyReplicas` with `replicas`, `availableNodes` with `expectedNodes` and so on. */
function byCount(key: string, count: number, status: Unstructured, spec: Unstructured): Health | undefined {
  if (key === 'unavailableReplicas' && count > 0) return progressing(`${count} of its replicas are unavailable`);
  if (key === 'numberReady') return fewerThan(count, asCount(status.desiredNumberScheduled), 'pods are ready');
  if (key === 'replicas') return fewerThan(count, asCount(spec.replicas), 'replicas exist');
  const [, what, noun] = COUNT.exec(key) ?? [];
  if (!noun || (what === 'available' && !NO_POOL.test(noun))) return undefined;
  const bare = noun.replace(/^./, (first) => first.toLowerCase());
  const desired = [status[`desired${noun}`], status[`expected${noun}`], spec[bare], status[bare]].find(
    (each) => typeof each === 'number',
  );
  return desired === undefined ? undefined : fewerThan(count, desired, `${bare} are ${what}`);
}

/** For what a controller writes for `kubectl get`, such as `ready: 1/3`. */
function byFraction(key: string, text: string): Health | undefined {
  const [, count, desired] = (/ready|replicas/i.test(key) && FRACTION.exec(text)) || [];
  return count === undefined ? undefined : fewerThan(Number(count), Number(desired), 'are ready');
}

/** An absent count says nothing. */
export function byCounts(status: Unstructured, spec: Unstructured = {}): Health | undefined {
  // The replicas that are ready say more than those that exist.
  const entries = Object.entries(status).toSorted(([a], [b]) => Number(a === 'replicas') - Number(b === 'replicas'));
  return worstOf(
    entries.map(([key, value]) => {
      if (typeof value === 'number') return byCount(key, value, status, spec);
      return typeof value === 'string' ? byFraction(key, value) : undefined;
    }),
  );
}
