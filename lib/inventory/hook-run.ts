// What an inventory records of hooks. These properties are stored: renaming one needs a new format version.
import type { HookEvent, HookStage } from '../manifests/hooks.ts';

/** One hook in one stage. */
export interface HookTask {
  /** The hook's `id`. */
  readonly hook: string;
  readonly stage: HookStage;
  /** Written on the object, so that a pass can tell whether a create that got no answer has landed. */
  readonly mark: string;
  /** Absent until its turn comes. `starting` is stored before the create is sent. */
  readonly state?: 'starting' | 'running' | 'succeeded' | 'failed';
  /** Why it failed. Not masked. */
  readonly message?: string;
  /** An earlier revision started it. If it fails, it runs again from this revision's manifest. */
  readonly isInherited?: boolean;
}

/** The hooks that one revision runs on one cluster, and how far they have got. */
export interface HookRun {
  readonly revision: number;
  /** The revision's digest, which a rotation does not change. */
  readonly digest: string;
  readonly event: HookEvent;
  readonly tasks: readonly HookTask[];
  /** A digest of the ordinary manifests at the last pass, by which the next revision is known to change something. */
  readonly content: string;
  /** The digest of each hook's manifest at the last pass, by `id`. */
  readonly hooks: Readonly<Record<string, string>>;
  /** The hooks with `run: Once` that have run, also those that no manifest names any more. */
  readonly once?: readonly string[];
  /** The Delivery's `sync` at the last pass. The Bundle is read for `rerun` only when that changes. */
  readonly sync?: string;
  /** The last `sync --rerun-hooks` that has been acted on. */
  readonly rerun?: string;
  /** `sync --rerun-hooks` started this run, so it does not wait for a hook of an earlier one. */
  readonly isRerun?: boolean;
  /** Tasks were added after the install had got past its pre-install hooks. */
  readonly wasInstalled?: boolean;
  /** By key: the object's create was sent twice, and until this time only the object keeps the other from landing. */
  readonly lateCreates?: Readonly<Record<string, number>>;
}

export function isUnderWay({ state }: HookTask): boolean {
  return state === 'starting' || state === 'running';
}
