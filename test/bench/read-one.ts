// Reads one file as the key of a source Secret, and prints how that ended.
import { readFileSync } from 'node:fs';
import { basename } from 'node:path';
import { SourceError } from '../../lib/manifests/manifest.ts';
import { readSourceData } from '../../lib/sources/source-data.ts';

const file = process.argv[2]!;
const start = performance.now();
let isRefused = false;
try {
  readSourceData(new Map([[basename(file), readFileSync(file)]]), 'a source');
} catch (error) {
  if (!(error instanceof SourceError)) throw error;
  isRefused = true;
}
console.log(JSON.stringify({ isRefused, time: performance.now() - start, mib: process.resourceUsage().maxRSS / 1024 }));
