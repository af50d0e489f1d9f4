import { currentCondition } from '../../lib/api/conditions.ts';
import { CONTROL_ANNOTATIONS } from '../../lib/api/names.ts';
import { keyOfBundle } from '../../lib/api/resources.ts';
import type { Bundle } from '../../lib/api/types.ts';
import type { KubeClient } from '../../lib/kube/client.ts';
import { hasCode, isLastingRefusal } from '../../lib/kube/errors.ts';
import { type History, type Revision, readHistory } from '../../lib/revisions/history.ts';
import type { Snapshot } from '../../lib/revisions/snapshot.ts';
import type { SourceReads } from '../../lib/sources/hub-objects.ts';
import type { Placing } from './context.ts';

export interface Revised extends SourceReads {
  readonly history: History;
  /** The revision to deliver. When the sources cannot be read, the last good one. */
  readonly target?: Revision;
  readonly error?: string;
}

/** The cached list is enough if it holds all that the Bundle's status and spec have heard of. */
async function confirmed(hub: KubeClient, bundle: Bundle, cached: History): Promise<History> {
  const has = (number: number | undefined): boolean =>
    !number || cached.revisions.some((revision) => revision.number === number);
  return has(bundle.status?.latestRevision) && has(bundle.spec.revision)
    ? cached
    : readHistory(hub, keyOfBundle(bundle));
}

function latestIfWhole({ revisions, blobs }: History): Revision | undefined {
  const latest = revisions.at(-1);
  return latest?.blobs.every((name) => blobs.has(name)) ? latest : undefined;
}

function holds(history: History, snapshot: Snapshot): boolean {
  return latestIfWhole(history)?.digest === snapshot.digest;
}

async function extended(
  { hub, revisions: store, deps }: Placing,
  bundle: Bundle,
  history: History,
  snapshot: Snapshot,
): Promise<History> {
  if (holds(history, snapshot)) return history;
  const key = keyOfBundle(bundle);
  const latest = history.revisions.at(-1);
  const note = bundle.metadata.annotations?.[CONTROL_ANNOTATIONS.note];
  const about = {
    number: Math.max(latest?.number ?? 0, bundle.status?.latestRevision ?? 0) + 1,
    history: latest?.history ?? bundle.metadata.uid ?? '',
    createdAt: new Date(deps.now()).toISOString(),
    // A revision that a changed source or input brings about does not inherit the last push's note.
    note: bundle.status?.observedGeneration === bundle.metadata.generation ? undefined : note?.slice(0, 500),
  };
  try {
    const revision = await store.save(key, snapshot, about, history.blobs);
    deps.telemetry({ type: 'revision', ...key, revision: revision.number, objects: revision.objects });
    return { ...history, revisions: [...history.revisions, revision] };
  } catch (error) {
    const fresh = hasCode(error, 409) ? await readHistory(hub, key) : undefined;
    if (fresh && holds(fresh, snapshot)) return fresh;
    throw error;
  }
}

/**
 * What the last pass made of the sources, if all went well then and its revision still stands. The watcher compares the
 * sources with the reads in status, so a change since then has a message of its own.
 */
export function asLastRevised(bundle: Bundle, history: History): Revised | undefined {
  const { revision, latestRevision, reads = [], retry } = bundle.status ?? {};
  const target = latestIfWhole(history);
  const isSound = !retry && currentCondition(bundle, 'Applied')?.reason !== 'SourceError';
  const stands = target !== undefined && target.number === revision && revision === latestRevision;
  return isSound && stands ? { history, target, reads, needsRetry: false } : undefined;
}

/** Reads the sources, and makes a new revision if they differ from the latest. A pinned Bundle reads none. */
export async function revise(
  placing: Placing,
  bundle: Bundle,
  cached: History,
  expectChange: boolean,
): Promise<Revised> {
  const pin = bundle.spec.revision;
  const [known, reading] = await Promise.all([
    confirmed(placing.hub, bundle, cached),
    pin ? undefined : placing.sources.read(bundle, { expectChange }),
  ]);
  if (!reading) {
    const target = known.revisions.find(({ number }) => number === pin);
    return {
      history: known,
      target,
      reads: [],
      needsRetry: !target,
      error: target ? undefined : `revision ${pin} is not in the history`,
    };
  }
  const { reads, needsRetry: hasGap } = reading;
  // After a rollback the latest revision is the bad one, so the clusters stay with what they were last told.
  const last = {
    history: known,
    target: known.revisions.find(({ number }) => number === bundle.status?.revision),
    reads,
  };
  if ('error' in reading) return { ...last, needsRetry: hasGap, error: reading.error };
  try {
    const history = await extended(placing, bundle, known, reading.snapshot);
    return { history, target: history.revisions.at(-1), reads, needsRetry: hasGap };
  } catch (error) {
    if (!isLastingRefusal(error)) throw error;
    return { ...last, needsRetry: true, error: `the hub refused to store the revision: ${error.message}` };
  }
}
