/** A failure whose message quotes no value, so that it may go into status. */
export class CelError extends Error {
  override readonly name = 'CelError';
}

/** One step is one operation, one list item or map entry, or 16 characters. */
export const STEPS = 1_000_000;
const CHARACTERS_PER_STEP = 16;

/** Counts steps and not time, so that an expression has the same outcome on every machine. */
export interface Budget {
  left: number;
}

export function newBudget(): Budget {
  return { left: STEPS };
}

let current: Budget = { left: 0 };

/** Evaluation is synchronous, and the library hands its functions no state, so the budget in force is kept here. */
export function withBudget<T>(budget: Budget, run: () => T): T {
  const outer = current;
  current = budget;
  try {
    return run();
  } finally {
    current = outer;
  }
}

export function spend(steps: number): void {
  current.left -= steps;
  if (current.left < 0) throw new CelError(`it costs more than the limit of ${STEPS} steps`);
}

export function spendOnText(characters: number): void {
  spend(characters / CHARACTERS_PER_STEP);
}
