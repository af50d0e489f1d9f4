import pLimit, { type LimitFunction } from 'p-limit';
import type { KubeClient } from './client.ts';
import { ApiError, hasCode } from './errors.ts';
import { namespacedName } from './informer.ts';
import type { HasMetadata, KubeObject, Metadata } from './objects.ts';
import type { Location } from './paths.ts';

/** Up to this many objects of a kind, a GET each is cheaper than a list that may hold much else. */
const FEW = 3;
/** A list across namespaces also reads what others have there, so it is used only to stay under this many lists. */
const LISTS = 12;
const AT_ONCE = 32;

export type Observed =
  | { readonly state: 'absent' }
  | { readonly state: 'present'; readonly metadata: Metadata; readonly object?: KubeObject }
  | { readonly state: 'unreadable'; readonly cause: ApiError };

export type Present = Extract<Observed, { state: 'present' }>;

export const ABSENT: Observed = { state: 'absent' };

export interface ObjectRequest {
  readonly key: string;
  readonly at: Location;
}

export function present(whole: KubeObject): Present {
  return { state: 'present', metadata: whole.metadata, object: whole };
}

export async function observeOne(client: KubeClient, at: Location): Promise<Observed> {
  try {
    const whole = await client.get(at);
    return whole ? present(whole) : ABSENT;
  } catch (cause) {
    if (cause instanceof ApiError) return { state: 'unreadable', cause };
    throw cause;
  }
}

interface Reader {
  readonly client: KubeClient;
  readonly limit: LimitFunction;
  readonly metadataOnly: boolean;
  readonly spansNamespaces: boolean;
  readonly found: Map<string, Observed>;
}

/** Takes what it finds out of `sought`. False if the list is too long to be worth reading to its end. */
async function scan(
  { client, metadataOnly, found }: Reader,
  at: Location,
  sought: Map<string, string>,
): Promise<boolean> {
  let allowance = Math.max(500, sought.size * (metadataOnly ? 20 : 4));
  const pageSize = Math.min(allowance, metadataOnly ? 5000 : 500);
  const take = (item: HasMetadata): void => {
    const key = sought.get(namespacedName(item.metadata));
    if (key) found.set(key, metadataOnly ? { state: 'present', metadata: item.metadata } : present(item as KubeObject));
    sought.delete(namespacedName(item.metadata));
  };
  for await (const { items, isLast } of client.pages<HasMetadata>(at, { metadataOnly, pageSize })) {
    items.forEach(take);
    allowance -= items.length;
    if (isLast || sought.size === 0) return true;
    if (allowance <= 0) break;
  }
  return false;
}

/** False if the list did not settle them all. One that is forbidden leaves room for narrower reads. */
async function readByList(reader: Reader, at: Location, group: readonly ObjectRequest[]): Promise<boolean> {
  const sought = new Map(group.map(({ key, at: one }) => [namespacedName(one), key]));
  const rest = await scan(reader, at, sought).then(
    (isComplete) => (isComplete ? ABSENT : undefined),
    (cause: unknown): Observed | undefined => {
      if (!(cause instanceof ApiError)) throw cause;
      return hasCode(cause, 404, 429, 503) ? { state: 'unreadable', cause } : undefined;
    },
  );
  if (!rest) return false;
  for (const key of sought.values()) reader.found.set(key, rest);
  return true;
}

/** Reads objects of one kind: by one list if it can, else by a list for each namespace, else one by one. */
async function readKind(reader: Reader, group: readonly ObjectRequest[]): Promise<void> {
  const { client, limit, found } = reader;
  const [first] = group;
  const namespaces = Map.groupBy(group, ({ at }) => at.namespace);
  if (first && group.length > FEW && (namespaces.size === 1 || reader.spansNamespaces)) {
    const at = { ...first.at, namespace: namespaces.size === 1 ? first.at.namespace : undefined };
    if (await limit(() => readByList(reader, at, group))) return;
  }
  const unsettled = (some: readonly ObjectRequest[]): ObjectRequest[] => some.filter(({ key }) => !found.has(key));
  await Promise.all<unknown>(
    namespaces.size > 1
      ? namespaces.values().map((some) => readKind(reader, unsettled(some)))
      : unsettled(group).map(({ key, at }) => limit(async () => found.set(key, await observeOne(client, at)))),
  );
}

/**
 * Reads the metadata of each object, and the whole of those that `needsWhole` picks. Without that test, it reads all
 * whole. An object that cannot be read is a result; a cluster that cannot be reached is thrown.
 */
export async function observe(
  client: KubeClient,
  sought: readonly ObjectRequest[],
  needsWhole?: (key: string, metadata: Metadata) => boolean,
): Promise<Map<string, Observed>> {
  const limit = pLimit(AT_ONCE);
  const spansNamespaces = new Set(sought.map(({ at }) => `${at.plural}/${at.namespace}`)).size > LISTS;
  const read = async (group: readonly ObjectRequest[], metadataOnly: boolean): Promise<Map<string, Observed>> => {
    const found = new Map<string, Observed>();
    await readKind({ client, limit, metadataOnly, spansNamespaces, found }, group);
    return found;
  };
  const observed = new Map<string, Observed>();
  const kinds = Map.groupBy(sought, ({ at }) => `${at.apiVersion}/${at.plural}`);
  await Promise.all(
    kinds.values().map(async (group) => {
      const first = await read(group, needsWhole !== undefined);
      const partial = group.filter(({ key }) => {
        const live = first.get(key);
        return live?.state === 'present' && !live.object && needsWhole?.(key, live.metadata);
      });
      for (const [key, live] of [...first, ...(await read(partial, false))]) observed.set(key, live);
    }),
  );
  return observed;
}
