import { type DeliveryKey, deliveryId, LABEL, OWNER_ANNOTATION } from '../api/names.ts';
import { FIELD_MANAGER } from '../kube/managed-fields.ts';
import type { Metadata, ObjectRef } from '../kube/objects.ts';
import type { Observed } from '../kube/observe.ts';

/** What each delivered object says about itself. It names its owner, so it outlives a restored hub or a lost inventory. */
export interface Owner extends DeliveryKey, Pick<ObjectRef, 'secretParts'> {
  /** By us, or by the tool that we took it from. */
  readonly created: boolean;
}

const FORMAT =
  /^v1 ([a-z0-9-]{1,63})\/([a-z0-9.-]{1,63})\/([a-z0-9.-]{1,63}) (created|adopted)((?: secret-name(?:space)?)*)$/;

export function parseOwner({ annotations }: Metadata): Owner | undefined {
  const [, namespace, bundle, cluster, origin, secrecy] = FORMAT.exec(annotations?.[OWNER_ANNOTATION] ?? '') ?? [];
  if (!namespace || !bundle || !cluster) return undefined;
  const secretParts = secrecy && (secrecy.split(' secret-').slice(1) as Owner['secretParts']);
  return { namespace, bundle, cluster, created: origin === 'created', ...(secretParts && { secretParts }) };
}

export function isOwnedBy(key: DeliveryKey, mark: Owner | undefined): mark is Owner {
  return mark?.bundle === key.bundle && mark.namespace === key.namespace && mark.cluster === key.cluster;
}

/** The object is there, and carries this Delivery's mark. */
export function isMarkedFor(key: DeliveryKey, live: Observed | undefined): boolean {
  return live?.state === 'present' && isOwnedBy(key, parseOwner(live.metadata));
}

/** The label lets one watch cover all that a cluster's Deliveries own. */
export function marksFor(mark: Owner): Required<Pick<Metadata, 'labels' | 'annotations'>> {
  const words = [mark.created ? 'created' : 'adopted', ...(mark.secretParts ?? []).map((part) => `secret-${part}`)];
  return {
    labels: { [LABEL.cluster]: mark.cluster },
    annotations: { [OWNER_ANNOTATION]: `v1 ${deliveryId(mark)} ${words.join(' ')}` },
  };
}

/** Controllers copy labels and annotations onto their children, but not our entry in managedFields. */
export function wasWrittenByUs({ managedFields }: Metadata): boolean {
  return managedFields?.some(({ manager }) => manager === FIELD_MANAGER) ?? false;
}
