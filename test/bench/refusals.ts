import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { range } from './features.ts';
import { command, median, ms, table, target } from './measure.ts';

const doc = (n: number, rest: string) => `---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: c${n}}\n${rest}\n`;
const docs = (count: number, rest: string) =>
  range(count)
    .map((n) => doc(n, rest))
    .join('');
const aliases = range(30).map((n) => `a${n + 1}: &a${n + 1} [*a${n}, *a${n}, *a${n}]`);

const INPUTS: Record<string, () => string> = {
  '10,001 objects': () => docs(10_001, 'data: {key: value}'),
  '1 GiB, as a gzip key': () => ' '.repeat(2 ** 20),
  'An alias bomb': () => doc(0, ['a0: &a0 x', ...aliases].join('\n')),
  'Nesting 100,000 deep': () => doc(0, `x: ${'['.repeat(100_000)}${']'.repeat(100_000)}`),
  'One document of 18 million empty maps': () => doc(0, `x: [${'{},'.repeat(18e6)}]`),
  'The same, spread over 9,000 documents': () => docs(9000, `x: [${'{},'.repeat(2000)}]`),
  'Maps in maps, over 9,000 documents': () =>
    docs(9000, `x: [${`${'{a: '.repeat(100)}1${'}'.repeat(100)},`.repeat(10)}]`),
  'Numbers, over 9,000 documents': () => docs(9000, `x: [${'1.5,a,'.repeat(1000)}]`),
};

/** Each input is read in a process of its own, with a heap that leaves room for the rest of it within 512 MB. */
export async function refusals(): Promise<void> {
  const folder = mkdtempSync(join(tmpdir(), 'kubeferry-bench-'));
  const results: { what: string; time: number; mib: number }[] = [];
  try {
    for (const [what, make] of Object.entries(INPUTS)) {
      const file = join(folder, 'all.yaml.gz');
      // A gzip file may be many, one after another.
      writeFileSync(file, Buffer.concat(Array(what.includes('GiB') ? 1024 : 1).fill(gzipSync(make()))));
      const args = [
        '--max-old-space-size=384',
        '--max-semi-space-size=16',
        join(import.meta.dirname, 'read-one.ts'),
        file,
      ];
      const runs = [];
      for (const _ of range(3)) runs.push(JSON.parse(await command(process.execPath, args)));
      if (runs.some(({ isRefused }) => !isRefused)) throw new Error(`${what} was accepted`);
      results.push({ what, time: median(runs.map(({ time }) => time)), mib: Math.max(...runs.map(({ mib }) => mib)) });
    }
  } finally {
    rmSync(folder, { recursive: true });
  }
  table(
    'Input past a limit, medians of 3',
    ['', 'Refused after', 'Peak memory'],
    results.map(({ what, time, mib }) => [what, ms(time), `${Math.round(mib)} MiB`]),
  );
  const [time, mib] = [Math.max(...results.map((one) => one.time)), Math.max(...results.map((one) => one.mib))];
  target('the worst', `${ms(time)}, ${Math.round(mib)} MiB`, '2 s, 512 MB', time <= 2000 && mib <= 488);
}
