import pMap from 'p-map';
import { LABEL } from '../../api/names.ts';
import type { BundlePolicy } from '../../api/types.ts';
import type { Entry } from '../../inventory/inventory.ts';
import { isOwnedBy, parseOwner, wasWrittenByUs } from '../../inventory/marks.ts';
import type { RESTMapper, RESTMapping } from '../../kube/discovery.ts';
import { ignoring } from '../../kube/errors.ts';
import { groupKind, type HasMetadata, type KubeObject, refOf } from '../../kube/objects.ts';
import { type Policy, PolicyError, policyOf } from '../../manifests/policy.ts';
import type { Target } from '../pass/target.ts';
import { phaseOf } from '../plan/order.ts';

const AT_ONCE = 16;

function pruneOf(object: KubeObject, defaults: BundlePolicy | undefined): Policy['prune'] {
  try {
    return policyOf(object, defaults).prune;
  } catch (error) {
    if (error instanceof PolicyError) return 'None';
    throw error;
  }
}

/** Finds a Delivery's objects by their marks, for when its inventory is lost. Kinds that cannot be listed are passed over. */
export async function findMarked(
  target: Target,
  catalog: RESTMapper,
  defaults: BundlePolicy | undefined,
): Promise<Entry[]> {
  const options = { labelSelector: `${LABEL.cluster}=${target.key.cluster}`, metadataOnly: true };
  const search = async (served: RESTMapping): Promise<Entry[]> => {
    const found =
      (await target.connection.client.list<HasMetadata>(served, options).catch(ignoring(403, 404, 405, 503))) ?? [];
    return found.flatMap(({ metadata }): Entry | [] => {
      const mark = parseOwner(metadata);
      if (!isOwnedBy(target.key, mark) || !wasWrittenByUs(metadata)) return [];
      const object = { apiVersion: served.apiVersion, kind: served.kind, metadata };
      const [rank, prune] = [phaseOf(groupKind(served)), pruneOf(object, defaults)];
      return {
        ...refOf(object),
        plural: served.plural,
        state: 'held',
        rank,
        prune,
        uid: metadata.uid,
        created: mark.created,
        secretParts: mark.secretParts,
      };
    });
  };
  const kinds = catalog.kinds().filter(({ listable }) => listable);
  return (await pMap(kinds, search, { concurrency: AT_ONCE })).flat();
}
