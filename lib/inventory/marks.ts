import { type DeliveryKey, deliveryId, LABEL, OWNER_ANNOTATION } from '../api/names.ts';
import { FIELD_MANAGER } from '../kube/managed-fields.ts';
import type { Metadata, ObjectRef } from '../kube/objects.ts';
import type { Observed } from '../kube/observe.ts';

/** The owner mark, an annotation on each delivered object. It holds names and no uid, so it outlives a restored hub. */
export interface Owner extends DeliveryKey, Pick<ObjectRef, 'secretParts'> {
  /** kubeferry created the object, or took it over from the deployment tool that did. */
  readonly created: boolean;
  /** No manifest names the object, and it is never to be pruned. Only version 2 of the mark can say so. */
  readonly kept?: boolean;
}

const FORMAT =
  /^v[12] ([a-z0-9-]{1,63})\/([a-z0-9.-]{1,63})\/([a-z0-9.-]{1,63}) (created|adopted)( kept)?((?: secret-name(?:space)?)*)$/;

export function parseOwner({ annotations }: Metadata): Owner | undefined {
  const [, namespace, bundle, cluster, origin, kept, secretWords] =
    FORMAT.exec(annotations?.[OWNER_ANNOTATION] ?? '') ?? [];
  if (!namespace || !bundle || !cluster) return undefined;
  const secretParts = secretWords && (secretWords.split(' secret-').slice(1) as Owner['secretParts']);
  return {
    namespace,
    bundle,
    cluster,
    created: origin === 'created',
    ...(kept && { kept: true }),
    ...(secretParts && { secretParts }),
  };
}

export function isOwnedBy(key: DeliveryKey, owner: Owner | undefined): owner is Owner {
  return owner?.bundle === key.bundle && owner.namespace === key.namespace && owner.cluster === key.cluster;
}

/** The object is there, and carries this Delivery's mark. */
export function isMarkedFor(key: DeliveryKey, live: Observed | undefined): boolean {
  return live?.state === 'present' && isOwnedBy(key, parseOwner(live.metadata));
}

/** The object is there, and its mark says that it is never to be pruned. */
export function isMarkedKept(live: Observed | undefined): boolean {
  return live?.state === 'present' && parseOwner(live.metadata)?.kept === true;
}

/** The owner annotation, and the label that lets one watch cover all objects that a cluster's Deliveries own. */
export function marksFor(owner: Owner): Required<Pick<Metadata, 'labels' | 'annotations'>> {
  const words = [
    owner.created ? 'created' : 'adopted',
    ...(owner.kept ? ['kept'] : []),
    ...(owner.secretParts ?? []).map((part) => `secret-${part}`),
  ];
  return {
    labels: { [LABEL.cluster]: owner.cluster },
    annotations: { [OWNER_ANNOTATION]: `v${owner.kept ? 2 : 1} ${deliveryId(owner)} ${words.join(' ')}` },
  };
}

/** Controllers copy labels and annotations onto their children, but not our entry in managedFields. */
export function wasWrittenByUs({ managedFields }: Metadata): boolean {
  return managedFields?.some(({ manager }) => manager === FIELD_MANAGER) ?? false;
}
