/** A run this long that a message shares with a secret is an echo, wherever it was cut from. */
const RUN = 16;
/** A value this long is hidden even inside a longer word. */
const DISTINCTIVE = 6;
/** How often a message is read again with one level of quoting undone. */
const QUOTINGS = 3;

const COMMONPLACE = /^(.{1,2}|true|false|null|yes|off)$/is;
const BEFORE_VALUE = /(["'`=({]|: ?|\b(got|value|number) |[\s:]\[)$/;
const BYTE_LIST = /\[\d{1,3}(?:,? ?\b\d{1,3})*(?:\]|(?= ?(?:\.\.\.|$)))|\{0x[\da-f]{1,2}(?:, 0x[\da-f]{1,2})*\}?/g;
const ESCAPE = /\\(?:x[\da-fA-F]{2}|u[\da-fA-F]{4}|U000[\da-fA-F]{5}|U0010[\da-fA-F]{4}|[abfnrtv\\"'/])/g;
const CONTROLS: Readonly<Record<string, string>> = { a: '\x07', b: '\b', f: '\f', n: '\n', r: '\r', t: '\t', v: '\v' };

/** What to look for, once quoting is undone: each value, its base64, its lines, and a number as Go prints a float. */
export function formsOf(secrets: Iterable<string>): string[] {
  const forms = new Set<string>();
  for (const secret of secrets) {
    const base64 = Buffer.from(secret).toString('base64');
    forms.add(secret).add(secret.trim()).add(base64);
    for (const line of secret.split(/[\r\n]+/)) if (/[\p{L}\p{N}]/u.test(line)) forms.add(line.trim());
    if (/^-?\d{7,}(\.\d+)?$/.test(secret))
      forms.add(
        Number(secret)
          .toExponential()
          .replace(/\+(\d)$/, '+0$1'),
      );
  }
  forms.delete('');
  return [...forms];
}

function continues(outside: string, inside: string): boolean {
  return [/\p{L}/u, /\d/].some((kind) => kind.test(outside) && kind.test(inside));
}

/** A short value counts only as a whole word, and one such as `1` or `true` only where a value is being quoted. */
function isEcho(text: string, at: number, form: string): boolean {
  if (form.length >= DISTINCTIVE) return true;
  const end = at + form.length;
  if (continues(text.charAt(at - 1), form.charAt(0)) || continues(text.charAt(end), form.slice(-1))) return false;
  if (!COMMONPLACE.test(form) || text === form) return true;
  return BEFORE_VALUE.test(text.slice(Math.max(0, at - 8), at)) && !/^\.?\w/.test(text.slice(end, end + 2));
}

function* occurrences(text: string, form: string): Generator<number> {
  for (let at = text.indexOf(form); at >= 0; at = text.indexOf(form, at + 1)) if (isEcho(text, at, form)) yield at;
}

export function holdsAny(text: string, forms: readonly string[]): boolean {
  return forms.some((form) => text.includes(form) && !occurrences(text, form).next().done);
}

function sketch(text: string, at: number): number {
  const mixed = text.charCodeAt(at) * 1021 + text.charCodeAt(at + 5) * 7919 + text.charCodeAt(at + 11) * 127;
  return (mixed + text.charCodeAt(at + RUN - 1)) & 0xffff;
}

/** Indexes the message and scans the secrets, which can be megabytes; the sketch spares most of the slicing. */
function markRuns(text: string, forms: readonly string[], marks: Uint8Array): void {
  const sketches = new Uint8Array(0x10000);
  const shared = new Map<string, boolean>();
  for (let at = 0; at + RUN <= text.length; at++) {
    sketches[sketch(text, at)] = 1;
    shared.set(text.slice(at, at + RUN), false);
  }
  for (const form of forms) {
    for (let at = 0; at + RUN <= form.length; at++) {
      const run = sketches[sketch(form, at)] ? form.slice(at, at + RUN) : '';
      if (shared.has(run)) shared.set(run, true);
    }
  }
  for (let at = 0; at + RUN <= text.length; at++) if (shared.get(text.slice(at, at + RUN))) marks.fill(1, at, at + RUN);
}

/** The start of a value, too short for a run, just before the place where the message was cut. */
function markTruncated(text: string, forms: readonly string[], marks: Uint8Array): void {
  const starts = new Set<string>();
  const tails = [...text.matchAll(/["']?(\.\.\.|…| ?[[(<]truncated)|$/g)].flatMap(({ index: end, 0: mark }) => {
    const shortest = mark ? 4 : DISTINCTIVE;
    const lengths = Array.from({ length: Math.min(RUN, end + 1) - shortest }, (_, extra) => shortest + extra);
    return lengths.map((length) => ({ end, tail: text.slice(end - length, end) }));
  });
  const heads = new Set(tails.map(({ tail }) => tail.slice(0, 4)));
  for (const form of forms) {
    if (heads.has(form.slice(0, 4))) for (let length = 4; length < RUN; length++) starts.add(form.slice(0, length));
  }
  for (const { end, tail } of tails) if (starts.has(tail)) marks.fill(1, end - tail.length, end);
}

function markPlain(text: string, forms: readonly string[]): Uint8Array {
  const marks = new Uint8Array(text.length);
  for (const form of forms) {
    if (form.length < RUN) for (const at of occurrences(text, form)) marks.fill(1, at, at + form.length);
  }
  markRuns(text, forms, marks);
  markTruncated(text, forms, marks);
  return marks;
}

function unescaped(sequence: string): string {
  const letter = sequence.charAt(1);
  if (sequence.length === 2) return CONTROLS[letter] ?? letter;
  const code = Number.parseInt(sequence.slice(2), 16);
  // Go writes a byte that is not UTF-8 as \xNN. Decoding the secret made it U+FFFD.
  return letter === 'x' && code > 0x7f ? '\ufffd' : String.fromCodePoint(code);
}

/** Undoes one level of JSON or Go quoting. `origins` has, for each character and the end, its place in `text`. */
function unquote(text: string): { plain: string; origins: number[] } {
  const origins: number[] = [];
  let done = 0;
  const plain = text.replace(ESCAPE, (sequence: string, at: number) => {
    const character = unescaped(sequence);
    while (done < at) origins.push(done++);
    for (let unit = 0; unit < character.length; unit++) origins.push(at);
    done += sequence.length;
    return character;
  });
  while (done <= text.length) origins.push(done++);
  return { plain, origins };
}

/** A 1 for each character of `text` that is part of a secret. */
export function echoesIn(text: string, forms: readonly string[], quotings = QUOTINGS): Uint8Array {
  if (forms.length === 0) return new Uint8Array(text.length);
  const marks = markPlain(text, forms);
  for (const { 0: list, index } of text.matchAll(BYTE_LIST)) {
    const decoded = Buffer.from((list.match(/0x[\da-f]+|\d+/g) ?? []).map(Number)).toString();
    const isSecret =
      holdsAny(decoded, forms) || (decoded.length > 3 && forms.some((form) => form.includes(decoded.slice(0, -1))));
    if (isSecret) marks.fill(1, index, index + list.length);
  }
  if (quotings > 0 && text.includes('\\')) {
    const { plain, origins } = unquote(text);
    echoesIn(plain, forms, quotings - 1).forEach((mark, at) => {
      if (mark) marks.fill(1, origins[at], origins[at + 1]);
    });
  }
  return marks;
}
