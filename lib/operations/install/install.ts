import { setTimeout as sleep } from 'node:timers/promises';
import { ADMIN_NAMESPACE, GROUP } from '../../api/names.ts';
import { TARGET_CLUSTERS, TENANTS } from '../../api/resources.ts';
import type { KubeClient } from '../../kube/client.ts';
import { ignoreCodes } from '../../kube/errors.ts';
import { NAMESPACES } from '../../kube/paths.ts';
import { installedObjects, locate, RESOURCES } from './objects.ts';

/** Installs or upgrades, and returns once the API serves our kinds. */
export async function install(hub: KubeClient): Promise<void> {
  const namespace = await hub.get({ ...NAMESPACES, name: ADMIN_NAMESPACE }, { metadataOnly: true });
  if (namespace?.metadata.deletionTimestamp) {
    throw new Error(`the namespace ${ADMIN_NAMESPACE} is being deleted: install again once it has gone`);
  }
  for (const object of installedObjects()) await hub.apply(locate(object), object, {}, { metadataOnly: true });
  for (const resource of RESOURCES) {
    const isServed = async (): Promise<boolean> =>
      (await hub
        .get({
          ...resource,
          namespace: [TARGET_CLUSTERS, TENANTS].includes(resource) ? undefined : ADMIN_NAMESPACE,
          name: 'none',
        })
        .then(() => true, ignoreCodes(404))) ?? false;
    for (let tries = 0; !(await isServed()); tries++) {
      if (tries === 300) throw new Error(`the hub does not serve ${resource.plural}.${GROUP} after 30 s`);
      await sleep(100);
    }
  }
}
