import { scalarsOf, toJson } from '../base/json.ts';
import { once } from '../base/once.ts';
import type { Entry } from '../inventory/inventory.ts';
import { isOwnedBy, parseOwner } from '../inventory/marks.ts';
import { type KubeObject, keyOf, type ObjectRef } from '../kube/objects.ts';
import { wholeObject } from '../kube/observe.ts';
import { type Masked, maskSecret, redact, secretValuesOf } from '../redact/redact.ts';
import { madeWithSecrets, type Snapshot, secretInputValues } from '../revisions/snapshot.ts';
import type { ChangeSet } from './change-set.ts';
import { heldSecrets } from './plan/held-secrets.ts';

/** A shorter value, such as a user's name, is too common a word to hide in text that only may have it from a secret. */
const DISTINCTIVE_LENGTH = 8;

/** What the earlier revisions of a Bundle tell about the secrets on a cluster. */
export interface EarlierSecrets {
  /** Secret inputs, which any object may hold. */
  readonly inputs: readonly string[];
  /** What templates made of them, by object. */
  readonly derived: ReadonlyMap<string, readonly string[]>;
  /** Whether the manifest that the entry's object was last given is in one of those revisions. */
  readonly knows: (entry: Entry) => boolean;
}

/** Only a diff shows live values as they are, so nothing else reads the earlier revisions. */
const NOT_READ: EarlierSecrets = { inputs: [], derived: new Map(), knows: () => true };

export interface Masker {
  /** For text about one object. */
  mask(ref: ObjectRef, text: string): Masked;
  /** For text that may be about any object, such as a warning. */
  maskAny(text: string): Masked;
  /** For the two sides of an object's diff. */
  maskSides(ref: ObjectRef, before: KubeObject | undefined, after: KubeObject): ReturnType<typeof maskSecret>;
}

function manifestSecrets({ manifests }: Snapshot): string[] {
  return manifests
    .flatMap(({ object }) => secretValuesOf(object))
    .filter((value) => value.length >= DISTINCTIVE_LENGTH);
}

/** For the error of a pass that broke off, and so has no change set. */
export function maskError(text: string, snapshot: Snapshot | undefined): Masked {
  return redact(text, snapshot ? [...secretInputValues(snapshot.settings), ...manifestSecrets(snapshot)] : []);
}

/**
 * Rule 10: removes secret values from what is said about the objects of a pass. The findings and warnings of a status,
 * the conditions of a pass that broke off, the Events about objects and the texts of a diff have the type `Masked`,
 * so the type checker refuses one that has not been through this file. A Bundle's status and Events are made from those.
 */
export function maskerFor(changeSet: ChangeSet, earlier: EarlierSecrets = NOT_READ): Masker {
  const { snapshot, rendering, live, withSecrets, changes, entriesBefore } = changeSet;
  const inputValues = [...secretInputValues(snapshot.settings), ...earlier.inputs];
  const manifests = once(() => new Map(rendering.manifests.map((manifest) => [manifest.key, manifest])));
  const entries = once(() => new Map(entriesBefore.map((entry) => [keyOf(entry), entry])));
  const ofAnySecret = once(() => manifestSecrets(snapshot));

  const versionsOf = (key: string): KubeObject[] => {
    const versions = [wholeObject(live.get(key)), changes.get(key)?.before, ...(withSecrets.get(key) ?? [])];
    return [...new Set(versions.filter((object) => object !== undefined))];
  };
  const knownSecrets = (ref: ObjectRef): string[] => {
    const manifest = manifests().get(keyOf(ref));
    return [
      ...inputValues,
      ...(manifest?.derived ?? []),
      ...(earlier.derived.get(keyOf(ref)) ?? []),
      // The object's name may hold a value that the input no longer has.
      ...(ref.secretParts ?? []).map((part) => String(ref[part])),
      ...[...(manifest ? [manifest.object] : []), ...versionsOf(keyOf(ref))].flatMap(secretValuesOf),
    ];
  };
  /** What the manifest says is no secret of the live object's. */
  const plainValues = (ref: ObjectRef): Set<string> =>
    new Set(scalarsOf([manifests().get(keyOf(ref))?.object, ref.name, ref.namespace]));
  const secretsHeldBy = (ref: ObjectRef, shortest: number): string[] => {
    const [manifest, entry] = [manifests().get(keyOf(ref)), entries().get(keyOf(ref))];
    const isKnown = ({ metadata }: KubeObject): boolean =>
      entry?.digest !== undefined && isOwnedBy(changeSet.key, parseOwner(metadata)) && earlier.knows(entry);
    const held = versionsOf(keyOf(ref)).flatMap((object) => {
      const { certain, possible } = heldSecrets(object, manifest, isKnown(object) ? entry : undefined);
      return [...certain, ...possible.filter(({ length }) => length >= shortest)];
    });
    return [...new Set(held).difference(plainValues(ref))];
  };
  const hidesValues = once(() => madeWithSecrets([snapshot]));
  /** A chart can turn a secret into any text, so a value of its object is removed wherever the API server quotes one. */
  const quotedValues = (ref: ObjectRef, text: string): string[] => {
    const values = hidesValues()(ref) ? scalarsOf(manifests().get(keyOf(ref))?.object) : [];
    const names = [ref.name, ref.namespace, ref.kind];
    return values.filter((value) => !names.includes(value) && text.includes(toJson(value)));
  };
  const ofAnyObject = once(() => [
    ...inputValues,
    ...[
      ...earlier.derived.values(),
      ...[...rendering.manifests, ...rendering.hooks].map(({ derived = [] }) => derived),
    ].flat(),
  ]);

  return {
    mask: (ref, text) =>
      redact(text, [...knownSecrets(ref), ...secretsHeldBy(ref, DISTINCTIVE_LENGTH), ...quotedValues(ref, text)]),
    maskAny: (text) => redact(text, ofAnyObject()),
    maskSides: (ref, before, after) =>
      maskSecret(before, after, knownSecrets(ref), {
        values: before ? [...secretsHeldBy(ref, 0), ...ofAnySecret()] : [],
        plain: plainValues(ref),
      }),
  };
}
