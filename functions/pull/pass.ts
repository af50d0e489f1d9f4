import pMap from 'p-map';
import { digestOf, toJson } from '../../lib/base/json.ts';
import { once } from '../../lib/base/once.ts';
import type { KubeClient } from '../../lib/kube/client.ts';
import { hasCode, isHubError, isPermanentError, messageOf } from '../../lib/kube/errors.ts';
import { SourceError } from '../../lib/manifests/manifest.ts';
import { type Access, readAccess, serverAccess } from '../../lib/origins/access.ts';
import { type AssemblyContext, assemble } from '../../lib/origins/assemble.ts';
import { type Origin, pathOf, upstreamId } from '../../lib/origins/origin.ts';
import type { Version } from '../../lib/origins/pulled.ts';
import type { Download } from '../../lib/origins/reach.ts';
import type { PullRecord } from '../../lib/origins/record.ts';
import { RemoteBases } from '../../lib/origins/remote-bases.ts';
import { type Scope, scopeOf } from '../../lib/origins/scope.ts';
import { type PackedFiles, packFiles, writeRecord } from '../../lib/origins/store.ts';
import { withResolved } from '../../lib/origins/upstream.ts';
import { continueNow, retryAfterConflict } from '../../lib/queue/retry-chain.ts';
import { stopTimeOf, type Work } from '../../lib/runtime/batch.ts';
import type { Services } from '../../lib/runtime/services.ts';
import { answers, decide, failureOf } from './decide.ts';
import type { Downloads } from './downloads.ts';
import { readSlots, type WantedSlot } from './slots.ts';

const SLOTS_AT_ONCE = 4;
/** A server that does not say in this time where a ref points counts as down. */
const RESOLVE_MS = 15_000;
/** What is left of the function's time to record that a server was too slow. */
const RESERVE_MS = 8000;

export interface PullServices extends Pick<Services, 'queues' | 'telemetry' | 'now'> {
  readonly hub: KubeClient;
  /** The process is stopping, so a request that ends says nothing about its server. */
  readonly stopping?: AbortSignal;
}

export interface PullContext extends PullServices {
  readonly downloads: Downloads;
}

/** What the slots of one pass share, once the ref has been resolved. */
interface Found extends AssemblyContext {
  readonly version: Version;
  download(): Promise<Download>;
}

/** A fault of the hub that may pass is left to the queue's redelivery, and is no failure of the origin. */
function rethrowIfPassing(error: unknown): void {
  if (isHubError(error) && !isPermanentError(error)) throw error;
}

async function save(context: PullContext, slot: WantedSlot, record: PullRecord, packed?: PackedFiles): Promise<void> {
  if (slot.secret && toJson(record) === toJson(slot.record) && !packed) return;
  await writeRecord(context.hub, slot, record, packed);
}

async function saveFailure(context: PullContext, slot: WantedSlot, error: unknown, inputs?: string): Promise<void> {
  context.stopping?.throwIfAborted();
  rethrowIfPassing(error);
  const failure = failureOf(slot.origin, error, inputs);
  await save(context, slot, { v: 1, request: slot.request, files: slot.record?.files, failure }).catch((refusal) => {
    rethrowIfPassing(refusal);
    context.telemetry({ type: 'error', ...slot.key, message: `pull: ${messageOf(refusal)}` });
  });
}

async function fetchInto(context: PullContext, slot: WantedSlot, found: Found, inputs: string): Promise<void> {
  const download = await found.download();
  const assembled = await assemble(slot.origin, download, found);
  const packed = await packFiles(slot, assembled);
  const files = {
    version: found.version,
    inputs,
    digest: packed.digest,
    parts: packed.blobs.map(({ name }) => name),
    remotes: assembled.remotes,
    isPartial: assembled.isPartial || undefined,
    isLarge: download.isLarge || undefined,
  };
  // `sync` writes the files even so, which mends a copy that has been damaged.
  const isStored = packed.digest === slot.record?.files?.digest && slot.record.request === slot.request;
  await save(context, slot, { v: 1, request: slot.request, files }, isStored ? undefined : packed);
}

async function updateSlot(context: PullContext, slot: WantedSlot, found: Found): Promise<void> {
  const { origin, record, request, sync } = slot;
  const inputs = digestOf([found.version, found.access.versionFor(origin), sync]).slice(0, 16);
  const step = decide(record, inputs);
  try {
    const remotes = step === 'keep' ? (record?.files?.remotes ?? []) : [];
    const moved = await Promise.all(remotes.map((remote) => found.remoteBases.hasMoved(remote)));
    if (step === 'fetch' || moved.includes(true)) return await fetchInto(context, slot, found, inputs);
    await save(context, slot, { ...record, v: 1, request, failure: step === 'skip' ? record?.failure : undefined });
  } catch (error) {
    await saveFailure(context, slot, error, inputs);
  }
}

function validScopes(slots: readonly WantedSlot[]): Scope[] {
  return [...new Set(slots.map(({ origin }) => pathOf(origin)))].flatMap((path) => {
    try {
      return [scopeOf(path)];
    } catch (error) {
      if (error instanceof SourceError) return [];
      throw error;
    }
  });
}

/** Resolves the ref once, and runs `use` with a download that is made at most once. */
async function withUpstream(
  { downloads }: PullContext,
  { slots, origin, access }: { slots: readonly WantedSlot[]; origin: Origin; access: Access },
  deadline: AbortSignal,
  use: (found: Found) => Promise<void>,
): Promise<void> {
  const silence = new AbortController();
  const timer = setTimeout(() => silence.abort(), RESOLVE_MS);
  try {
    const server = serverAccess(origin, access, AbortSignal.any([deadline, silence.signal]));
    await withResolved(origin, server, access, (resolved) => {
      clearTimeout(timer);
      const { version } = resolved;
      const id = toJson([upstreamId(origin), access.versionFor({ ...origin, decrypt: undefined }), version]);
      const isLarge = slots.some(({ record }) => record?.files?.isLarge);
      const download = once(() => downloads.get(id, () => resolved.download(validScopes(slots), isLarge)));
      return use({ access, server, version, download, remoteBases: new RemoteBases(server) });
    });
  } finally {
    clearTimeout(timer);
  }
}

/** Returns false if time ran out before every slot had its turn. */
async function pullAll(
  context: PullContext,
  work: Work,
  slots: readonly WantedSlot[],
  origin: Origin,
): Promise<boolean> {
  const { hub, now, stopping } = context;
  const stopAt = stopTimeOf(work, now());
  const leftMs = work.deadline - now();
  const timeout = AbortSignal.timeout(Math.max(0, Math.floor(leftMs - Math.min(RESERVE_MS, leftMs / 4))));
  const waiting = new Set(slots);
  const each = async (update: (slot: WantedSlot) => Promise<void>): Promise<void> => {
    // No slot may be left running when the pass ends, so an error waits for the others.
    const results = await pMap(slots, (slot) => Promise.allSettled([update(slot)]), { concurrency: SLOTS_AT_ONCE });
    for (const result of results.flat()) if (result.status === 'rejected') throw result.reason;
  };
  try {
    const origins = slots.map((slot) => slot.origin);
    const access = await readAccess(hub, work.messages[0].namespace, origins);
    const deadline = AbortSignal.any(stopping ? [timeout, stopping] : [timeout]);
    await withUpstream(context, { slots, origin, access }, deadline, (found) =>
      each(async (slot) => {
        if (now() > stopAt && waiting.size < slots.length) return;
        waiting.delete(slot);
        await updateSlot(context, slot, found);
      }),
    );
    return waiting.size === 0;
  } catch (error) {
    if (waiting.size < slots.length) throw error;
    await each((slot) => saveFailure(context, slot, error));
    return true;
  }
}

/** One pass over one upstream: one poll and at most one fetch, for all the Bundles of a namespace that use it. */
export async function runPass(context: PullContext, work: Work): Promise<void> {
  const { hub, queues, now } = context;
  const live = work.messages.filter(({ expiresAt = Infinity }) => expiresAt > now());
  if (live.length === 0) return;
  const slots = await readSlots(hub, work.messages);
  const isAnswered = slots.every(({ record, request }) => answers(record, request));
  if (!slots[0] || (isAnswered && live.every(({ reason }) => reason === 'spec'))) return;
  const again = { ...work.messages[0], bundles: undefined, expiresAt: undefined };
  try {
    if (!(await pullAll(context, work, slots, slots[0].origin))) await continueNow(queues, 'pull', again);
  } catch (error) {
    if (!hasCode(error, 409)) throw error;
    await retryAfterConflict(queues, 'pull', [again]);
  }
}
