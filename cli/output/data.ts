import { stringify } from 'safe-stable-stringify';
import { escaped, UNSAFE } from '../../lib/base/control-characters.ts';

export type Format = 'json' | 'yaml';

/** Prints `-o json` or `-o yaml`. Characters that a terminal would act on are escaped, and read back unchanged. */
export async function printData(data: unknown, format: Format): Promise<void> {
  const text =
    format === 'json' ? `${stringify(data, null, 2)}\n` : (await import('../../lib/yaml/print.ts')).toYaml(data);
  process.stdout.write(text.replace(UNSAFE, (character) => (character === '\n' ? character : escaped(character))));
}
