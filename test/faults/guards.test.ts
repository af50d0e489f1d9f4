import { readFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { GUARDS } from '../soak/guards.ts';

it.each(Object.entries(GUARDS))('the soak finds the guard %s at one place in the code', (_, { file, text }) => {
  const source = readFileSync(new URL(`../../${file}`, import.meta.url), 'utf8');
  expect(source.split(text)).toHaveLength(2);
});
