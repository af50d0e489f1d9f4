import { existsSync } from 'node:fs';
import { join } from 'node:path';

/**
 * Other projects' manifests, which are kept beside the repository and not in it. Where they are absent, the tests that
 * read them are skipped, and `skipped-cases-reporter.ts` says so.
 */
export const CASES = join(import.meta.dirname, '../../../shared/cases');
export const hasCases = existsSync(CASES);
