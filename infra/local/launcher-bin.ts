#!/usr/bin/env node
import module from 'node:module';
import { fileURLToPath } from 'node:url';
import { execInPlace, exitWithError, isRecentNode, recentNode } from './launcher.ts';
import { cachePath } from './toolchain.ts';

// Built to dist/kubeferry.js, beside dist/cli.

if (isRecentNode(process.versions.node)) {
  module.enableCompileCache(cachePath('compile-cache'));
  await import(new URL('cli/main.js', import.meta.url).href);
} else {
  const args = [fileURLToPath(import.meta.url), ...process.argv.slice(2)];
  await recentNode()
    .then((node) => execInPlace(node, args))
    .catch(exitWithError);
}
