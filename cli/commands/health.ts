import type { HealthCheck } from '../../lib/api/types.ts';
import { readLiveObjects } from '../../lib/manifests/read.ts';
import { UsageError } from '../../lib/operations/errors.ts';
import { judgeHealth } from '../../lib/operations/health.ts';
import { readInputs } from '../input/manifest-files.ts';
import { readBundleFile } from '../input/push-input.ts';
import { type Format, printData } from '../output/data.ts';
import { paint, print, table } from '../output/terminal.ts';

interface HealthOptions {
  readonly filename: readonly string[];
  readonly bundle?: string;
  readonly output?: Format;
}

const COLOURS = { Healthy: 'green', Progressing: 'yellow', Suspended: 'cyan', Failed: 'red' } as const;

export async function run({ filename, bundle, output }: HealthOptions): Promise<void> {
  if (bundle === '-' && filename.includes('-'))
    throw new UsageError('only one of -f and --bundle can read standard input');
  const checks: readonly HealthCheck[] | undefined =
    bundle === undefined ? undefined : (await readBundleFile(bundle)).spec.healthChecks;
  const verdicts = judgeHealth(await readInputs(filename, readLiveObjects, bundle), checks);
  if (output) return printData(verdicts, output);
  const rows = verdicts.map(({ kind, name, state, message }) => [
    kind,
    name || '-',
    paint(COLOURS[state], state),
    message,
  ]);
  print(table(['KIND', 'NAME', 'STATE', 'MESSAGE'], rows));
}
