import { readFileSync } from 'node:fs';
import { join } from 'node:path';

const PACKAGE_DIRECTORY = /^.*node_modules\/(@[^/]+\/)?[^/]+/;

/** An npm package of which some code is in dist/. */
export interface BundledPackage {
  readonly directory: string;
  readonly name: string;
  readonly version: string;
  readonly license?: string;
  readonly author?: string;
}

/** The packages that `files` belong to. A version that is installed in several places is listed once. */
export function bundledPackages(files: readonly string[]): BundledPackage[] {
  const directories = new Set(files.flatMap((file) => PACKAGE_DIRECTORY.exec(file)?.[0] ?? []));
  const packages = new Map<string, BundledPackage>();
  for (const directory of [...directories].sort()) {
    const { name, version, license, author } = JSON.parse(readFileSync(join(directory, 'package.json'), 'utf8'));
    packages.set(`${name}@${version}`, { directory, name, version, license, author: author?.name ?? author });
  }
  return [...packages.values()];
}
