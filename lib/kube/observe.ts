import pLimit, { type LimitFunction } from 'p-limit';
import type { KubeClient } from './client.ts';
import { ApiError, hasCode } from './errors.ts';
import { namespacedName } from './informer.ts';
import type { HasMetadata, KubeObject, Metadata } from './objects.ts';
import type { Location } from './paths.ts';

/** Up to this many objects of a kind, a GET each is cheaper than a list that may hold much else. */
const MAX_SINGLE_GETS = 3;
/** A cluster-wide list also returns unrelated objects, so it is used only in place of more than this many lists. */
const MAX_NAMESPACED_LISTS = 12;
const CONCURRENCY = 32;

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

export function present(object: KubeObject): Present {
  return { state: 'present', metadata: object.metadata, object };
}

/** The object, if it exists and more than its metadata was read. */
export function wholeObject(live: Observed | undefined): KubeObject | undefined {
  return live?.state === 'present' ? live.object : undefined;
}

export async function observeOne(client: KubeClient, at: Location): Promise<Observed> {
  try {
    const object = await client.get(at);
    return object ? present(object) : ABSENT;
  } catch (cause) {
    if (cause instanceof ApiError) return { state: 'unreadable', cause };
    throw cause;
  }
}

interface ReadContext {
  readonly client: KubeClient;
  readonly limit: LimitFunction;
  readonly metadataOnly: boolean;
  readonly spansNamespaces: boolean;
  readonly found: Map<string, Observed>;
}

/**
 * Lists a collection, moving each object that it finds from `keysByName` to `found`. Returns false if it gave up
 * because the list holds too many unrelated objects.
 */
async function scanList(
  { client, metadataOnly, found }: ReadContext,
  at: Location,
  keysByName: Map<string, string>,
): Promise<boolean> {
  let itemsLeft = Math.max(500, keysByName.size * (metadataOnly ? 20 : 4));
  const pageSize = Math.min(itemsLeft, metadataOnly ? 5000 : 500);
  const record = (item: HasMetadata): void => {
    const key = keysByName.get(namespacedName(item.metadata));
    if (key) found.set(key, metadataOnly ? { state: 'present', metadata: item.metadata } : present(item as KubeObject));
    keysByName.delete(namespacedName(item.metadata));
  };
  for await (const { items, isLast } of client.pages<HasMetadata>(at, { metadataOnly, pageSize })) {
    items.forEach(record);
    itemsLeft -= items.length;
    if (isLast || keysByName.size === 0) return true;
    if (itemsLeft <= 0) break;
  }
  return false;
}

/**
 * Reads `group` with one list. Returns false if the list was too long or was refused, as by RBAC, so that the caller
 * tries narrower reads.
 */
async function readByList(context: ReadContext, at: Location, group: readonly ObjectRequest[]): Promise<boolean> {
  const keysByName = new Map(group.map(({ key, at: location }) => [namespacedName(location), key]));
  const rest = await scanList(context, at, keysByName).then(
    (isComplete) => (isComplete ? ABSENT : undefined),
    (cause: unknown): Observed | undefined => {
      if (!(cause instanceof ApiError)) throw cause;
      return hasCode(cause, 404, 429, 503) ? { state: 'unreadable', cause } : undefined;
    },
  );
  if (!rest) return false;
  for (const key of keysByName.values()) context.found.set(key, rest);
  return true;
}

/** Reads objects of one kind: by one list if it can, else by a list for each namespace, else one by one. */
async function readKind(context: ReadContext, group: readonly ObjectRequest[]): Promise<void> {
  const { client, limit, found } = context;
  const [first] = group;
  const namespaces = Map.groupBy(group, ({ at }) => at.namespace);
  if (first && group.length > MAX_SINGLE_GETS && (namespaces.size === 1 || context.spansNamespaces)) {
    const at = { ...first.at, namespace: namespaces.size === 1 ? first.at.namespace : undefined };
    if (await limit(() => readByList(context, at, group))) return;
  }
  const unread = (subset: readonly ObjectRequest[]): ObjectRequest[] => subset.filter(({ key }) => !found.has(key));
  await Promise.all<unknown>(
    namespaces.size > 1
      ? namespaces.values().map((subset) => readKind(context, unread(subset)))
      : unread(group).map(({ key, at }) => limit(async () => found.set(key, await observeOne(client, at)))),
  );
}

/**
 * Reads each object's metadata, and then the full object where `needsFullObject` returns true. Without that callback,
 * every object is read in full. An ApiError becomes the state `unreadable`; an unreachable cluster throws.
 */
export async function observe(
  client: KubeClient,
  requests: readonly ObjectRequest[],
  needsFullObject?: (key: string, metadata: Metadata) => boolean,
): Promise<Map<string, Observed>> {
  const limit = pLimit(CONCURRENCY);
  const spansNamespaces = new Set(requests.map(({ at }) => `${at.plural}/${at.namespace}`)).size > MAX_NAMESPACED_LISTS;
  const read = async (group: readonly ObjectRequest[], metadataOnly: boolean): Promise<Map<string, Observed>> => {
    const found = new Map<string, Observed>();
    await readKind({ client, limit, metadataOnly, spansNamespaces, found }, group);
    return found;
  };
  const observed = new Map<string, Observed>();
  const kinds = Map.groupBy(requests, ({ at }) => `${at.apiVersion}/${at.plural}`);
  await Promise.all(
    kinds.values().map(async (group) => {
      const first = await read(group, needsFullObject !== undefined);
      const partial = group.filter(({ key }) => {
        const live = first.get(key);
        return live?.state === 'present' && !live.object && needsFullObject?.(key, live.metadata);
      });
      for (const [key, live] of [...first, ...(await read(partial, false))]) observed.set(key, live);
    }),
  );
  return observed;
}
