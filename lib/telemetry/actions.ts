import type { Reason } from '../api/reasons.ts';

interface ActionWords {
  /** In a diff. */
  readonly verb: string;
  /** In a log line. */
  readonly past: string;
  /** In Report mode: the finding's reason, and what follows "it would be". */
  readonly reason: Reason;
  readonly wouldBe: string;
}

/** What a pass can do to one object, and the words for it. */
export const ACTIONS = {
  created: { verb: 'create', past: 'created', reason: 'Create', wouldBe: 'created' },
  updated: { verb: 'update', past: 'updated', reason: 'Update', wouldBe: 'changed' },
  repaired: { verb: 'update', past: 'repaired', reason: 'Update', wouldBe: 'changed' },
  adopted: { verb: 'adopt', past: 'adopted', reason: 'Adopt', wouldBe: 'adopted' },
  recreated: { verb: 'recreate', past: 'recreated', reason: 'Recreate', wouldBe: 'deleted and created again' },
  pruned: { verb: 'prune', past: 'pruned', reason: 'Prune', wouldBe: 'deleted' },
  withdrawn: { verb: 'withdraw', past: 'withdrawn', reason: 'Withdraw', wouldBe: 'withdrawn' },
  ran: { verb: 'run', past: 'ran', reason: 'RunHook', wouldBe: 'run' },
  handedOver: { verb: 'hand over', past: 'handed over', reason: 'HandOver', wouldBe: 'handed over' },
} as const satisfies Record<string, ActionWords>;

export type Action = keyof typeof ACTIONS;
