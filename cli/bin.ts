#!/usr/bin/env node
// Built to dist/kubeferry.js. It checks Node's version and turns on the compile cache before it loads the command line.
import module from 'node:module';
import { cachePath } from '../infra/local/toolchain.ts';

const OLDEST_NODE = 26;

if (Number.parseInt(process.versions.node, 10) < OLDEST_NODE) {
  console.error(`kubeferry needs Node.js ${OLDEST_NODE} or later, and this is ${process.versions.node}.`);
  process.exit(2);
}
module.enableCompileCache(cachePath('compile-cache'));
await import(new URL('cli/main.js', import.meta.url).href);
