import { LIMITS } from '../api/names.ts';

/** Real schemas nest some 50 deep; this keeps every recursive walk of a manifest well inside the stack. */
export const MAX_DEPTH = 500;
/** Tiny values take twenty times their text in memory, so bytes alone do not bound it. */
const MAX_VALUES = 5_000_000;
/** These take seven times the memory of other values. 64 MiB of plain Deployments and ConfigMaps has fewer. */
const MAX_CONTAINERS = 2_000_000;

export const TOO_MANY_OBJECTS = `more than ${LIMITS.objects.toLocaleString('en-US')} objects, the limit for a Bundle`;
export const TOO_MANY_BYTES = `more than ${LIMITS.manifestBytes / 2 ** 20} MiB of manifests, the limit for a Bundle`;
export const TOO_DEEP = `values are nested more than ${MAX_DEPTH} deep`;

/** An error in one document, `line` lines below its first. `readManifests` adds the origin. */
export class ParseError extends Error {
  readonly line: number | undefined;

  constructor(cause: string, line?: number) {
    super(cause);
    this.line = line;
  }
}

/** How much more input may be read. All the sources of one Bundle share one budget. */
export interface ParseBudget {
  /** Text, once decompressed. */
  textBytes: number;
  objects: number;
  /** Values and their characters, once aliases are expanded. */
  values: number;
  characters: number;
  /** The values that are mappings or lists. */
  containers: number;
  /** Text that may be parsed again after a repair. */
  reparsed: number;
}

export function newParseBudget(): ParseBudget {
  return {
    textBytes: LIMITS.manifestBytes,
    objects: LIMITS.objects,
    values: MAX_VALUES,
    characters: LIMITS.manifestBytes,
    containers: MAX_CONTAINERS,
    reparsed: 24 * 2 ** 20,
  };
}

export function spendValues(budget: ParseBudget, values: number, characters: number, containers = 0): void {
  budget.containers -= containers;
  budget.values -= values;
  budget.characters -= characters;
  if (budget.characters < 0) throw new ParseError(`${TOO_MANY_BYTES}, with aliases expanded`);
  if (budget.values < 0) {
    throw new ParseError(`more than ${MAX_VALUES / 1e6} million values with aliases expanded, the limit for a Bundle`);
  }
  if (budget.containers < 0) {
    throw new ParseError(
      `more than ${MAX_CONTAINERS / 1e6} million mappings and lists with aliases expanded, the limit for a Bundle`,
    );
  }
}

/**
 * Charges the budget for a parsed value with its aliases expanded. Call it before copying the value, which expands
 * them.
 */
export function spendOnValue(budget: ParseBudget, value: unknown, depth = 0): void {
  const isContainer = typeof value === 'object' && value !== null;
  spendValues(budget, 1, typeof value === 'string' ? value.length : 0, Number(isContainer));
  if (!isContainer) return;
  if (depth >= MAX_DEPTH) throw new ParseError(TOO_DEEP);
  if (Array.isArray(value)) {
    for (const item of value) spendOnValue(budget, item, depth + 1);
    return;
  }
  for (const key in value) {
    budget.characters -= key.length;
    spendOnValue(budget, (value as Record<string, unknown>)[key], depth + 1);
  }
}
