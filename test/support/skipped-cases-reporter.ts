import { readFileSync } from 'node:fs';
import type { Reporter } from 'vitest/node';
import { CASES, hasCases } from './cases.ts';

/** Ends a run by naming the files that skipped tests because other projects' manifests are absent. */
export const skippedCasesReporter: Reporter = {
  onTestRunEnd(modules) {
    if (hasCases) return;
    const files = modules.filter(({ moduleId }) => readFileSync(moduleId, 'utf8').includes('/support/cases.ts'));
    if (files.length === 0) return;
    const names = files.map(({ relativeModuleId }) => `  ${relativeModuleId}\n`).sort();
    console.warn(`SKIPPED: ${CASES} is absent, so the tests that read it did not run. They are in:\n${names.join('')}`);
  },
};
