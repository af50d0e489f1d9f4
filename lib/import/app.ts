// What every conversion gives: one app on one cluster or set of clusters, and what the user must know about it.
import type { BundleSpec } from '../api/types.ts';
import { digest } from '../base/json.ts';
import { type KubeObject, nameOf, refOf } from '../kube/objects.ts';

export type Source = NonNullable<BundleSpec['sources']>[number];
export type Input = NonNullable<BundleSpec['inputs']>[number];

/** It names fields and objects, and never quotes a value that could be secret. */
export interface Note {
  readonly object: string;
  readonly field?: string;
  readonly advice: string;
  /** The object got no Bundle. */
  readonly failed?: true;
}

/** A Secret or ConfigMap that a Bundle reads on the hub: a copy of `from`, or else `data`, which is never printed. */
export interface HubObject {
  readonly kind: 'Secret' | 'ConfigMap';
  readonly name: string;
  readonly from?: { readonly namespace: string; readonly name: string };
  readonly data?: Readonly<Record<string, string>>;
}

export interface App {
  /** The same for one app on every cluster. */
  readonly id: string;
  /** Names for its Bundle, best first. */
  readonly names: readonly string[];
  /** Undefined if `spec.targets` has a selector, or if the cluster is not known. */
  readonly cluster?: string;
  readonly spec: BundleSpec;
  /** The ids of the apps that it waits for on its cluster. */
  readonly after?: readonly string[];
  readonly needs: readonly HubObject[];
  /** The other tool's object. */
  readonly from: KubeObject;
  /** The cluster that has `from`, if that is not `cluster`. */
  readonly home?: string;
  /** The objects that must let go, in order, if they are more than `from`. */
  readonly holders?: readonly KubeObject[];
  /** For an app with a selector, the clusters on which the other tool has it. */
  readonly destinations?: readonly (string | undefined)[];
}

export interface Conversion {
  readonly apps: App[];
  readonly notes: Note[];
}

/** No Bundle would deliver what the object does. */
export class NotConvertible extends Error {
  override readonly name = 'NotConvertible';
  readonly field: string | undefined;

  constructor(field: string | undefined, advice: string) {
    super(advice);
    this.field = field;
  }
}

export const UNKNOWN_REPOSITORY = 'https://repository.invalid/replace-me';

export function titleOf(object: KubeObject): string {
  return nameOf(refOf(object));
}

export function failureNote(object: KubeObject, error: unknown): Note {
  if (!(error instanceof NotConvertible)) throw error;
  return { object: titleOf(object), field: error.field, advice: error.message, failed: true };
}

/** A name that a Bundle may have. A long one keeps a digest of what was cut. */
export function asName(text: string): string {
  const name = text
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, '-')
    .replace(/^-|-$/g, '');
  return name.length > 63 ? `${name.slice(0, 54).replace(/-$/, '')}-${digest(name).slice(0, 8)}` : name || 'app';
}

/** Gives each thing the first of its names that no other thing has. */
export class Names {
  readonly #byOwner = new Map<string, string>();
  readonly #taken = new Set<string>();

  claim(owner: string, wishes: readonly string[]): string {
    return this.#byOwner.getOrInsertComputed(owner, () => {
      const name =
        wishes.find((wish) => !this.#taken.has(wish)) ?? asName(`${wishes.at(-1)}-${digest(owner).slice(0, 6)}`);
      this.#taken.add(name);
      return name;
    });
  }
}

/** Undefined in place of a list or map that holds nothing, so that a Bundle leaves it out. */
export function unlessEmpty<T extends object>(value: T | undefined): T | undefined {
  return value && Object.values(value).some((item) => item !== undefined) ? value : undefined;
}
