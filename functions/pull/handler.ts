import { once } from '../../lib/base/once.ts';
import { type BatchHandler, batchHandler } from '../../lib/runtime/batch.ts';
import type { PullServices } from './pass.ts';

/** Fetches git, OCI and Helm sources, and stores on the hub what each Bundle can reach of them. */
export function createHandler(services: PullServices): BatchHandler {
  // `kubeferry run` loads the git, OCI and SOPS libraries only if some Bundle needs them.
  const load = once(async () => {
    const [{ runPass }, { Downloads }] = await Promise.all([import('./pass.ts'), import('./downloads.ts')]);
    return { runPass, context: { ...services, hub: services.hub.asHub(), downloads: new Downloads() } };
  });
  return batchHandler('pull', services, async (work) => {
    const { runPass, context } = await load();
    await runPass(context, work);
  });
}
