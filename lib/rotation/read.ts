// Reads what `planRotation` needs. place and the preview of a rollback share it, so that they agree.
import { keyOfBundle } from '../api/resources.ts';
import type { Bundle, Delivery } from '../api/types.ts';
import type { Revision } from '../revisions/history.ts';
import { inferOrigins, originsIn } from '../revisions/input-origins.ts';
import type { InputValues, Snapshot } from '../revisions/snapshot.ts';
import type { RevisionStore } from '../revisions/store.ts';
import type { SecretValues } from '../sources/source-reader.ts';
import type { LoadedRevision } from './plan.ts';

export interface LoadRequest {
  readonly bundle: Bundle;
  /** Oldest first, and ending with the latest. */
  readonly revisions: readonly Revision[];
  readonly deliveries: readonly Delivery[];
  /** The Secrets of the spec's inputs. */
  readonly secrets: SecretValues;
  /** That of the sources. What a revision shares with it is not downloaded. */
  readonly snapshot?: Snapshot;
}

/** Whether the revision may have secret inputs. One that 0.1.0 made does not say. */
export function mayHaveSecretInputs({ origins }: Revision, { spec }: Bundle): boolean {
  return (origins ?? originsIn(spec)) !== undefined;
}

/** The values that 0.1.0 knew of: those of the last revision that it made, or under a pin, which it read no Secret for, the present ones. */
function valuesAtUpgrade({ bundle, secrets }: LoadRequest, latest: InputValues | undefined): InputValues | undefined {
  if (!bundle.spec.revision) return latest;
  const present = Object.entries(originsIn(bundle.spec) ?? {}).flatMap(([name, { secret }]) => {
    const values = secrets.get(secret);
    return values ? [[name, values] as const] : [];
  });
  return Object.fromEntries(present);
}

/** The intact revisions that have secret inputs. One whose last rotation is damaged is given as it was made. */
export async function loadWithSecretInputs(store: RevisionStore, request: LoadRequest): Promise<LoadedRevision[]> {
  const { bundle, revisions, deliveries, snapshot } = request;
  const key = keyOfBundle(bundle);
  const loadAsMade = async (revision: Revision): Promise<Snapshot | undefined> =>
    snapshot?.digest === revision.digest
      ? snapshot
      : store.loadIfIntact(key, { ...revision, rotatedAt: undefined }, snapshot?.parts);
  const loaded: LoadedRevision[] = [];
  let latest: InputValues | undefined;
  for (const revision of revisions.filter((one) => mayHaveSecretInputs(one, bundle)).reverse()) {
    const made = await loadAsMade(revision);
    if (!made?.settings.secretInputs) continue;
    if (!revision.origins) latest ??= made.settings.inputs;
    const rotated = revision.rotatedAt ? await store.loadIfIntact(key, revision, made.parts) : made;
    const isInUse = deliveries.some(({ spec }) => spec.revision === revision.number) || deliveries.length === 0;
    const undelivered = isInUse ? valuesAtUpgrade(request, latest) : undefined;
    const origins = revision.origins ?? inferOrigins(bundle, revision.number, made.settings, undelivered);
    loaded.unshift({
      revision: rotated ? revision : { ...revision, rotatedAt: undefined },
      snapshot: rotated ?? made,
      origins,
    });
  }
  return loaded;
}

/** The Secrets that these revisions follow and that are not among `secrets`. */
export function unreadSecrets(loaded: readonly LoadedRevision[], secrets: SecretValues): string[] {
  const names = loaded.flatMap(({ origins }) => Object.values(origins).map(({ secret }) => secret));
  return [...new Set(names)].filter((name) => !secrets.has(name));
}
