import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { BundledPackage } from './bundled-packages.ts';

const NOTICE = /^(licen[cs]e|notice|copying)\b/i;

function noticeOf({ directory, name, version, license, author }: BundledPackage): string {
  const texts = readdirSync(directory, { withFileTypes: true })
    .filter((entry) => entry.isFile() && NOTICE.test(entry.name))
    .map((entry) => readFileSync(join(directory, entry.name), 'utf8').trim());
  if (texts.length === 0 && !license) throw new Error(`${name} states no licence, so it cannot be bundled`);
  const holder = author ?? `the authors of ${name}`;
  const body = texts.join('\n\n') || `Copyright ${holder}. Licensed under https://spdx.org/licenses/${license}.html`;
  return `${'='.repeat(80)}\n${name} ${version}${license ? ` (${license})` : ''}\n\n${body}\n`;
}

/** The text of THIRD-PARTY-LICENSES.txt. */
export function licencesOf(packages: readonly BundledPackage[]): string {
  return ["kubeferry's command line and handlers bundle these libraries.\n", ...packages.map(noticeOf)].join('\n');
}
