// Checks a package's SBOM against the lockfile, with no network: node scripts/check-sbom.ts FILE
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

interface Sbom {
  readonly bomFormat: string;
  readonly components: readonly { readonly purl: string }[];
}

/** One library of the command line, one of the handlers, and one that only another library imports. */
const BUNDLED = ['commander', '@middy/core', '@smithy/types'];
/** A build tool, a test tool and a peer dependency. */
const NOT_BUNDLED = ['esbuild', 'vitest', 'aws-cdk-lib'];

const sbom: Sbom = JSON.parse(readFileSync(process.argv[2] ?? '', 'utf8'));
const lockfile: { packages: Record<string, { version: string }> } = JSON.parse(
  readFileSync(join(dirname(import.meta.dirname), 'package-lock.json'), 'utf8'),
);
const locked = Object.entries(lockfile.packages).map(
  ([path, { version }]) => `${path.split('node_modules/').at(-1)}@${version}`,
);
const listed = sbom.components.map(({ purl }) => decodeURIComponent(purl.replace(/^pkg:npm\//, '')));
const isListed = (name: string): boolean => listed.some((id) => id.startsWith(`${name}@`));

assert.equal(sbom.bomFormat, 'CycloneDX');
for (const id of listed) assert.ok(locked.includes(id), `${id} is not in the lockfile`);
for (const name of BUNDLED) assert.ok(isListed(name), `${name} is bundled but not listed`);
for (const name of NOT_BUNDLED) assert.ok(!isListed(name), `${name} is listed but not bundled`);
