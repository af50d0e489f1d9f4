import { toJson } from '../base/json.ts';
import { droppedStoredVersions, isCrdKind } from '../kube/crd-versions.ts';
import { groupKind, keyOf, nameOf, refOf } from '../kube/objects.ts';
import type { Manifest } from '../manifests/manifest.ts';
import { fillTemplates, readsVariable } from '../render/template.ts';
import type { RevisionSettings, Snapshot } from '../revisions/snapshot.ts';

/** What going back does to a Bundle's manifests. Each is named as written, so no name holds a template's value. */
export interface RollbackEffects {
  readonly restored: readonly string[];
  readonly changed: readonly string[];
  readonly dropped: readonly string[];
  /** The Secrets that may get earlier values. */
  readonly secrets: readonly string[];
  /** The secret inputs whose earlier values come back. */
  readonly secretInputs: readonly string[];
  /** The CRDs that are left as they are, each with the stored versions that its earlier manifest lacks. */
  readonly leftCrds: readonly { readonly name: string; readonly versions: readonly string[] }[];
}

function byKey({ manifests }: Snapshot): Map<string, Manifest> {
  return new Map(manifests.map((manifest) => [keyOf(refOf(manifest.object)), manifest]));
}

function namesOf(manifests: Iterable<Manifest>): string[] {
  return [...new Set(Array.from(manifests, ({ object }) => nameOf(refOf(object))))].sort();
}

/** The inputs that both sides have, with different values. */
function differingInputs({ inputs: a = {} }: RevisionSettings, { inputs: b = {} }: RevisionSettings): string[] {
  return Object.keys(a).filter((name) => Object.hasOwn(b, name) && toJson(a[name]) !== toJson(b[name]));
}

/** What decides a Secret's values. Templates that read only inputs are filled in, so that equal results compare equal. */
function dataOf({ object }: Manifest, { inputs = {} }: RevisionSettings): string {
  const data = { ...object, metadata: { name: 'any' } };
  const isGeneral = !readsVariable(data, 'cluster') && !readsVariable(data, 'targetNamespace');
  if (isGeneral)
    return toJson(fillTemplates(data, { cluster: { name: '' }, inputs, targetNamespace: '', secretInputs: [] }).object);
  return toJson([data, Object.entries(inputs).filter(([name]) => readsVariable(data, 'inputs', [name]))]);
}

/** Compares the snapshot that a rollback goes to with those that the clusters have now. */
export function rollbackEffects(to: Snapshot, present: readonly Snapshot[]): RollbackEffects {
  const wanted = byKey(to);
  const sides = present.map((snapshot) => ({ settings: snapshot.settings, manifests: byKey(snapshot) }));
  const where = (
    test: (manifest: Manifest, now: Manifest | undefined, side: Pick<Snapshot, 'settings'>) => boolean,
  ): Manifest[] =>
    [...wanted].flatMap(([key, manifest]) =>
      sides.some((side) => test(manifest, side.manifests.get(key), side)) ? manifest : [],
    );
  const overridesFor = ({ settings }: Pick<Snapshot, 'settings'>, { object }: Manifest): unknown =>
    settings.overrides?.filter(
      ({ target }) =>
        (target.kind ?? object.kind) === object.kind && (target.name ?? object.metadata.name) === object.metadata.name,
    ) ?? [];
  const changed = where((manifest, now, side) => {
    if (!now) return false;
    const overrides = toJson(overridesFor(to, manifest));
    if (now.digest !== manifest.digest || overrides !== toJson(overridesFor(side, manifest))) return true;
    return readsVariable(
      [manifest.object, overridesFor(to, manifest)],
      'inputs',
      differingInputs(to.settings, side.settings),
    );
  });
  const reverted = where((manifest, now, side) => {
    if (groupKind(manifest.object) !== 'Secret') return false;
    const overrides = overridesFor(to, manifest);
    if (!now || toJson(overrides) !== toJson(overridesFor(side, manifest))) return true;
    return (
      dataOf(manifest, to.settings) !== dataOf(now, side.settings) ||
      readsVariable(overrides, 'inputs', differingInputs(to.settings, side.settings))
    );
  });
  const leftCrds = changed
    .filter(({ object }) => isCrdKind(object))
    .map(({ object }) => {
      const later = sides.flatMap(({ manifests }) => manifests.get(keyOf(refOf(object)))?.object ?? []);
      return {
        name: object.metadata.name,
        versions: [...new Set(later.flatMap((crd) => droppedStoredVersions(object, crd)))],
      };
    })
    .filter(({ versions }) => versions.length > 0);
  const restored = where((_, now) => !now);
  const isLeft = ({ object }: Manifest): boolean =>
    isCrdKind(object) && leftCrds.some(({ name }) => name === object.metadata.name);
  return {
    restored: namesOf(restored),
    changed: namesOf(changed.filter((manifest) => !isLeft(manifest))),
    dropped: namesOf(
      sides.flatMap(({ manifests }) => [...manifests].flatMap(([key, manifest]) => (wanted.has(key) ? [] : manifest))),
    ),
    secrets: namesOf(reverted),
    secretInputs: (to.settings.secretInputs ?? []).filter((name) =>
      sides.some(({ settings }) => differingInputs(to.settings, settings).includes(name)),
    ),
    leftCrds,
  };
}

/** The effects on several clusters together. */
export function mergeEffects(all: readonly RollbackEffects[]): RollbackEffects {
  const union = (list: Exclude<keyof RollbackEffects, 'leftCrds'>): string[] =>
    [...new Set(all.flatMap((one) => one[list]))].sort();
  return {
    ...{ restored: union('restored'), changed: union('changed'), dropped: union('dropped') },
    ...{ secrets: union('secrets'), secretInputs: union('secretInputs') },
    leftCrds: [...new Map(all.flatMap(({ leftCrds }) => leftCrds).map((crd) => [crd.name, crd])).values()],
  };
}
