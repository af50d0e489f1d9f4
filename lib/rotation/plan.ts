// Which values of its secret inputs a revision is to have. No I/O.
import type { BundleSpec, TargetCluster } from '../api/types.ts';
import { digestOf, toJson } from '../base/json.ts';
import type { Revision } from '../revisions/history.ts';
import type { InputOrigin, InputOrigins } from '../revisions/input-origins.ts';
import { type InputValues, type Snapshot, withInputs } from '../revisions/snapshot.ts';
import type { SecretValues } from '../sources/source-reader.ts';
import { type Refusal, refusalOf } from './reach.ts';

/** A revision, with the values that it was last given. */
export interface LoadedRevision {
  readonly revision: Revision;
  readonly snapshot: Snapshot;
  readonly origins: InputOrigins;
}

export interface RotationFacts {
  readonly spec: BundleSpec;
  /** The Secrets as they are now. */
  readonly secrets: SecretValues;
  /** The revisions that tell what a Secret last held. They include the latest. */
  readonly known: readonly LoadedRevision[];
  readonly clusters: readonly TargetCluster[];
}

/** An input that keeps its last value. */
export interface RefusedInput extends Refusal {
  readonly input: string;
  /** The new value is part of a later revision, which a rollback has undone. */
  readonly isRolledBack?: boolean;
}

export interface RotationPlan {
  readonly snapshot: Snapshot;
  readonly refused: readonly RefusedInput[];
}

type Values = InputValues[string];

function isSame(a: Values | undefined, b: Values | undefined): boolean {
  return toJson(a) === toJson(b);
}

/** The spec has the say for as long as it names the Secret, under whichever name. */
function tracksRevision({ inputs = [] }: BundleSpec, name: string, origin: InputOrigin): boolean {
  const readers = inputs.filter(({ secretRef }) => secretRef?.name === origin.secret);
  return (readers.find((input) => input.name === name) ?? readers[0] ?? origin).track === 'Revision';
}

function inputOf({ origins }: LoadedRevision, secret: string): string | undefined {
  return Object.keys(origins).find((input) => origins[input]?.secret === secret);
}

function valuesIn(loaded: LoadedRevision, secret: string): Values | undefined {
  const name = inputOf(loaded, secret);
  return name === undefined ? undefined : loaded.snapshot.settings.inputs?.[name];
}

/**
 * What the Secret held when a revision or a rotation last recorded it. An earlier revision that cannot take the value of
 * `reader` is passed over: it has kept a value from before that one, however lately its other inputs were rotated.
 */
function lastRecorded(reader: LoadedRevision, { known, clusters }: RotationFacts, secret: string): Values | undefined {
  const timeOf = ({ revision }: LoadedRevision): number => Date.parse(revision.rotatedAt ?? revision.createdAt);
  const own = valuesIn(reader, secret);
  const isLeftBehind = (one: LoadedRevision): boolean => {
    const name = inputOf(one, secret);
    if (!own || !name || one.revision.number >= reader.revision.number) return false;
    return refusalOf(one.snapshot, withInputs(one.snapshot, { [name]: own }), clusters) !== undefined;
  };
  const readers = known.filter((one) => valuesIn(one, secret));
  const newest = readers.toSorted((a, b) => timeOf(a) - timeOf(b)).findLast((one) => !isLeftBehind(one));
  return newest && valuesIn(newest, secret);
}

/** Whether the value is still the one that 0.1.0 left undelivered. A later rollback is a reason to deliver it. */
function isUnchangedSinceUpgrade(
  { upgrade }: InputOrigin,
  values: Values,
  revision: Revision,
  spec: BundleSpec,
): boolean {
  const isNewlyPinned = spec.revision === revision.number && !upgrade?.wasPinned;
  return upgrade?.digest === digestOf(values) && !isNewlyPinned && !revision.rotatedAt;
}

/**
 * Gives a revision what its own Secrets hold now, whatever the spec has come to call them. An input is taken or refused
 * whole, since a new password may be of no use with the old user. In place of a value that is refused or gone, the
 * input gets the last one that was recorded, so that a revision that was out of use never brings back an older one.
 */
export function planRotation(loaded: LoadedRevision, facts: RotationFacts): RotationPlan {
  const { revision, snapshot: last, origins } = loaded;
  const { spec, secrets, known, clusters } = facts;
  const changed = Object.entries(origins).flatMap(([input, origin]) => {
    const values = secrets.get(origin.secret) ?? lastRecorded(loaded, facts, origin.secret);
    const isKept =
      !values ||
      isSame(values, last.settings.inputs?.[input]) ||
      isUnchangedSinceUpgrade(origin, values, revision, spec);
    return isKept ? [] : { input, origin, values, isTracked: tracksRevision(spec, input, origin) };
  });
  if (changed.length > 1 && !changed.some(({ isTracked }) => isTracked)) {
    const all = withInputs(last, Object.fromEntries(changed.map(({ input, values }) => [input, values])));
    if (!refusalOf(last, all, clusters)) return { snapshot: all, refused: [] };
  }

  let snapshot = last;
  const take = (input: string, values: Values): Refusal | undefined => {
    const next = withInputs(snapshot, { [input]: values });
    const refusal = refusalOf(snapshot, next, clusters);
    if (!refusal) snapshot = next;
    return refusal;
  };
  const latest = known.reduce<LoadedRevision | undefined>(
    (newest, one) => (one.revision.number > (newest?.revision ?? revision).number ? one : newest),
    undefined,
  );
  const refused = changed.flatMap(({ input, origin, values, isTracked }): RefusedInput | [] => {
    const refusal: Refusal | undefined = isTracked
      ? { cause: 'Revision', message: 'it has track: Revision' }
      : take(input, values);
    if (!refusal) return [];
    const recorded = isTracked ? undefined : lastRecorded(loaded, facts, origin.secret);
    if (recorded && !isSame(recorded, values) && !isSame(recorded, last.settings.inputs?.[input]))
      take(input, recorded);
    const isRolledBack = spec.revision === revision.number && latest && isSame(valuesIn(latest, origin.secret), values);
    return { ...refusal, input, isRolledBack };
  });
  return { snapshot, refused };
}
