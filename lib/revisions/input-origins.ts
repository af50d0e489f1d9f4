// Which Secret each secret input of a revision was read from, so that the revision can follow that Secret.
import type { Bundle, BundleSpec } from '../api/types.ts';
import { digestOf } from '../base/json.ts';
import type { InputValues, RevisionSettings } from './snapshot.ts';

export interface InputOrigin {
  readonly secret: string;
  readonly track?: NonNullable<BundleSpec['inputs']>[number]['track'];
  /** For a revision that 0.1.0 left in use: a digest of what the Secret held then, which is not delivered to it. */
  readonly upgrade?: { readonly digest: string; readonly wasPinned: boolean };
}

/** By the input's name. */
export type InputOrigins = Readonly<Record<string, InputOrigin>>;

/** Undefined if the spec has no secret input. */
export function originsIn({ inputs = [] }: BundleSpec): InputOrigins | undefined {
  const origins = inputs.flatMap(({ name, secretRef, track }): [string, InputOrigin][] =>
    secretRef ? [[name, { secret: secretRef.name, track }]] : [],
  );
  return origins.length > 0 ? Object.fromEntries(origins) : undefined;
}

/** Whether the spec reads each of these inputs from the same Secret. */
export function hasOrigins(spec: BundleSpec, origins: InputOrigins = {}): boolean {
  const present = originsIn(spec);
  return Object.entries(origins).every(([name, { secret }]) => present?.[name]?.secret === secret);
}

/**
 * 0.1.0 recorded no origins, so the spec's inputs of the same names stand in, unless status shows that another Secret
 * was read. `undelivered` gives the values that a revision in use is not to be given, by input.
 */
export function inferOrigins(
  { spec, status }: Bundle,
  number: number,
  { secretInputs = [] }: RevisionSettings,
  undelivered: InputValues = {},
): InputOrigins {
  const read = status?.reads?.filter(({ plural }) => plural === 'secrets').map(({ name }) => name);
  const wasPinned = spec.revision === number && (status?.revision ?? number) === number;
  const origins = Object.entries(originsIn(spec) ?? {})
    .filter(([name, { secret }]) => secretInputs.includes(name) && (read?.includes(secret) ?? true))
    .map(([name, origin]): [string, InputOrigin] => {
      const values = undelivered[name];
      return [name, { ...origin, upgrade: values && { digest: digestOf(values), wasPinned } }];
    });
  return Object.fromEntries(origins);
}
