// Reads single fields of a status: phases, flags and errors.
import { failed, type Health, isWord, progressing, suspended, type Unstructured } from './status.ts';
import { meaningOfPhase, wordsOf } from './vocabulary.ts';

/** A field of a status. `path` is as a message shows it, and `name` is the key's words, such as `current phase`. */
export interface Field {
  readonly path: string;
  readonly name: string;
  readonly value: unknown;
}

export const ANY_PHASE = /\b(phase|state|status|health|result|verdict|robustness)$/;
export const READY_FLAG =
  /^(is )?(ready to use|healthy|available|synced|valid|success|succeeded|reconciled|pass|passed)$|\bready$/;
/** False while the work is under way, though a good phase outweighs them. */
const DONE_FLAG = /^(is )?(created|deployed|provisioned|installed|initiali[sz]ed|applied|completed?|done|bound)$/;
/** Text that is about something else as often as about a failure, unless it begins with one. */
const MESSAGE = /^((last|status) )?(message|reason)$/;
const TELLS_OF_FAILURE = /^(failed|failure|error|unable|cannot|could not|invalid)\b|^\w+(Failed|Failure|Error)$/i;
const ERROR = /\b(errors?|err|(err|error|failure) (message|msg|reason))$|^(failures|failed)$/;
/** Cluster API's words for a failure that only a person can mend. They count whatever the conditions say. */
export const TERMINAL_ERROR = /^failure (message|reason)$/;
/** Fields that tell of the past or of a wish, and not of how the object is now. */
const NOT_CURRENT =
  /^(last(?! (error|message|observed))|previous|prev|prior|old|desired|target|requested|next)\b|\bhistory\b/;
export function fieldsOf(map: Unstructured, prefix: string): Field[] {
  return Object.entries(map)
    .map(([key, value]) => ({ path: `${prefix}.${isWord(key) ? key : '*'}`, name: wordsOf(key).join(' '), value }))
    .filter(({ name }) => !NOT_CURRENT.test(name));
}

function isFilled(value: unknown): boolean {
  if (typeof value === 'string') return !/^(|none|null|nil|false|0)$/i.test(value.trim());
  return value === true || (typeof value === 'object' && value !== null && Object.values(value).some(isFilled));
}

/** The verdict of one field that holds a phase. Only one word is quoted, since free text may hold times or values. */
export function byPhase(path: string, value: unknown): Health | undefined {
  const meaning = meaningOfPhase(value);
  const message = isWord(value) ? `${path} is ${value}` : `${path} says that it is ${meaning}`;
  if (meaning === 'failed') return failed(message);
  if (meaning === 'suspended') return suspended(message);
  return meaning === 'unfinished' ? progressing(message) : undefined;
}

export function byField({ path, name, value }: Field): Health | undefined {
  if (
    (READY_FLAG.test(name) || DONE_FLAG.test(name)) &&
    /^false$/i.test(typeof value === 'object' ? '' : String(value))
  )
    return progressing(`${path} is false`);
  const isError = MESSAGE.test(name)
    ? typeof value === 'string' && TELLS_OF_FAILURE.test(value)
    : ERROR.test(name) && isFilled(value);
  if (isError) return failed(`${path} reports an error`);
  return ANY_PHASE.test(name) ? byPhase(path, value) : undefined;
}
