/** A failure whose message quotes no value, so that it may go into status. */
export class CelError extends Error {
  override readonly name = 'CelError';
}

/** One step is one operation, one list item or map entry, or 16 characters. */
export const MAX_STEPS = 1_000_000;
const CHARACTERS_PER_STEP = 16;

/** Counts steps and not time, so that an expression has the same outcome on every machine. */
export interface CelBudget {
  remaining: number;
}

export function newBudget(): CelBudget {
  return { remaining: MAX_STEPS };
}

let activeBudget: CelBudget = { remaining: 0 };

/**
 * Runs `run` with `budget` as the one that `spend` charges. cel-js passes no state to custom functions, so the active
 * budget is a module variable. That is safe because evaluation is synchronous, and the previous budget is restored.
 * Outside this function no steps are left, so an evaluation without a budget fails.
 */
export function withBudget<T>(budget: CelBudget, run: () => T): T {
  const previous = activeBudget;
  activeBudget = budget;
  try {
    return run();
  } finally {
    activeBudget = previous;
  }
}

/** Charges the active budget, and throws CelError once it is used up. */
export function spend(steps: number): void {
  activeBudget.remaining -= steps;
  if (activeBudget.remaining < 0) throw new CelError(`it costs more than the limit of ${MAX_STEPS} steps`);
}

export function spendOnText(characters: number): void {
  spend(characters / CHARACTERS_PER_STEP);
}
