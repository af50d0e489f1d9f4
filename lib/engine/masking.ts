import { once } from '../base/once.ts';
import { keyOf, type ObjectRef } from '../kube/objects.ts';
import { wholeObject } from '../kube/observe.ts';
import { type Masked, redact, secretValuesOf } from '../redact/redact.ts';
import { secretInputValues } from '../revisions/snapshot.ts';
import type { ChangeSet } from './change-set.ts';

export interface Masker {
  /** The values that must not show in anything said about the object. */
  secretsFor(ref: ObjectRef): string[];
  mask(ref: ObjectRef, text: string): Masked;
}

/**
 * Rule 10: removes secret values from text about the objects of a pass. Status, Events and diffs accept only `Masked`
 * text, so the type checker refuses a message that has not been through here.
 */
export function maskerFor({ snapshot, rendering, live }: ChangeSet): Masker {
  const inputValues = secretInputValues(snapshot.settings);
  const manifests = once(() => new Map(rendering.manifests.map((manifest) => [manifest.key, manifest])));
  const secretsFor = (ref: ObjectRef): string[] => {
    const manifest = manifests().get(keyOf(ref));
    const objects = [manifest?.object, wholeObject(live.get(keyOf(ref)))];
    return [
      ...inputValues,
      ...(manifest?.derived ?? []),
      // The object's name may hold a value that the input no longer has.
      ...(ref.secretParts ?? []).map((part) => String(ref[part])),
      ...objects.flatMap((object) => (object ? secretValuesOf(object) : [])),
    ];
  };
  return { secretsFor, mask: (ref, text) => redact(text, secretsFor(ref)) };
}
