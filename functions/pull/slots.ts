import { CONTROL_ANNOTATIONS, LABEL } from '../../lib/api/names.ts';
import { BUNDLES, bundleAt, keyOfBundle } from '../../lib/api/resources.ts';
import type { Bundle } from '../../lib/api/types.ts';
import { deleteSecrets } from '../../lib/blobs/blobs.ts';
import type { KubeClient } from '../../lib/kube/client.ts';
import { ignoreCodes } from '../../lib/kube/errors.ts';
import type { Metadata } from '../../lib/kube/objects.ts';
import { originsOf, pullRequestOf, upstreamId } from '../../lib/origins/origin.ts';
import { PULL_LABEL, type PullRecord, recordAt, recordIn } from '../../lib/origins/record.ts';
import { listStored, type Slot } from '../../lib/origins/store.ts';
import type { Message } from '../../lib/queue/message.ts';

export interface WantedSlot extends Slot {
  readonly request: string;
  readonly sync?: string;
  /** Without `files` if one of their parts has gone. */
  readonly record?: PullRecord;
}

const slotName = (bundle?: string, origin?: string): string => `${bundle}/${origin}`;
const slotNameOf = ({ labels }: Metadata): string => slotName(labels?.[LABEL.bundle], labels?.[PULL_LABEL.origin]);

async function readBundles(hub: KubeClient, namespace: string, names: Iterable<string> | undefined): Promise<Bundle[]> {
  // A 404 is from a hub that kubeferry is being removed from.
  if (!names) return (await hub.list<Bundle>({ ...BUNDLES, namespace }).catch(ignoreCodes(404))) ?? [];
  const read = (bundle: string): Promise<Bundle | undefined> =>
    hub.get<Bundle>(bundleAt({ namespace, bundle })).catch(ignoreCodes(404));
  return (await Promise.all(Array.from(new Set(names), read))).flatMap((bundle) => bundle ?? []);
}

function slotsOf(bundle: Bundle, upstream: string, stored: ReadonlyMap<string, Metadata[]>): WantedSlot[] {
  if (bundle.metadata.deletionTimestamp) return [];
  const key = keyOfBundle(bundle);
  const origins = originsOf(bundle.spec).filter(({ origin }) => upstreamId(origin) === upstream);
  return origins.map((origin) => {
    const own = stored.get(slotName(key.bundle, origin.id)) ?? [];
    const secret = own.find(({ name }) => name === recordAt(key, origin.id).name);
    const parts = own.filter((part) => part !== secret);
    const record = secret && recordIn({ metadata: secret });
    const isIntact = record?.files?.parts.every((name) => parts.some((part) => part.name === name));
    return {
      ...origin,
      key,
      secret,
      parts,
      request: pullRequestOf(bundle),
      sync: bundle.metadata.annotations?.[CONTROL_ANNOTATIONS.sync],
      record: record && { ...record, files: isIntact ? record.files : undefined },
    };
  });
}

/** The origins that are on the upstream of the messages. What is stored there for any other origin is deleted. */
export async function readSlots(hub: KubeClient, messages: readonly [Message, ...Message[]]): Promise<WantedSlot[]> {
  const [{ namespace, bundle: upstream }] = messages;
  const named = messages.every(({ bundles }) => bundles) ? messages.flatMap(({ bundles = [] }) => bundles) : undefined;
  const [first, listed] = await Promise.all([readBundles(hub, namespace, named), listStored(hub, namespace, upstream)]);
  const stored = Map.groupBy(listed, slotNameOf);
  const unnamed = named
    ? listed.flatMap(({ labels }) => labels?.[LABEL.bundle] ?? []).filter((name) => !named.includes(name))
    : [];
  const bundles = [...first, ...(await readBundles(hub, namespace, unnamed))];
  const slots = bundles.flatMap((bundle) => slotsOf(bundle, upstream, stored));
  const wanted = new Set(slots.map(({ key, id }) => slotName(key.bundle, id)));
  await deleteSecrets(
    hub,
    listed.filter((secret) => !wanted.has(slotNameOf(secret))),
  );
  return slots;
}
