import { cpus } from 'node:os';
import { parseArgs } from 'node:util';
import { charts, renderings } from './charts.ts';
import { commits } from './commits.ts';
import { drift, requests } from './drift.ts';
import { chain, features } from './features.ts';
import { five, latency, peers, type Settings } from './peers.ts';
import { commands, handlers, prometheus } from './processes.ts';
import { queries } from './queries.ts';
import { refusals } from './refusals.ts';
import { rollouts } from './rollouts.ts';
import { scale } from './scale.ts';
import { limits, strain } from './strain.ts';

Object.assign(process.env, { AWS_EC2_METADATA_DISABLED: 'true', NO_COLOR: '1' });

type Part = (settings: Settings) => Promise<void>;
const USUAL: Record<string, Part> = { peers, five, drift, requests, prometheus, commands, handlers, chain };
const PARTS: Record<string, Part> = {
  ...USUAL,
  charts,
  renderings,
  commits,
  latency,
  features,
  rollouts,
  scale,
  queries,
  strain,
  limits,
  refusals,
};

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { rounds: { type: 'string', default: '5' }, seed: { type: 'string', default: String(Date.now() % 1000) } },
});
const wanted = positionals.includes('all')
  ? Object.keys(PARTS)
  : positionals.length > 0
    ? positionals
    : Object.keys(USUAL);
if (wanted.some((name) => !PARTS[name])) {
  console.error(`usage: npm run bench -- [all | ${Object.keys(PARTS).join(' ')}] [--rounds N] [--seed N]`);
  process.exit(2);
}

const settings = { rounds: Number(values.rounds), seed: Number(values.seed) };
console.log(
  `Medians of ${settings.rounds}, seed ${settings.seed}, Node ${process.version}, ${cpus().length} x ${cpus()[0]?.model}`,
);
for (const name of wanted) await PARTS[name]!(settings);
process.exit();
