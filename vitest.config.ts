import { defineConfig } from 'vitest/config';
import { skippedCasesReporter } from './test/support/skipped-cases-reporter.ts';

export default defineConfig({
  test: {
    include: ['test/{unit,cluster,faults,e2e,infra}/**/*.test.ts'],
    reporters: ['default', skippedCasesReporter],
    maxWorkers: 2,
    // The fault trials mostly wait, and run side by side.
    maxConcurrency: 20,
    testTimeout: 120_000,
    hookTimeout: 180_000,
    expect: { poll: { timeout: 30_000, interval: 25 } },
    env: {
      AWS_ACCESS_KEY_ID: 'test',
      AWS_SECRET_ACCESS_KEY: 'test',
      AWS_SESSION_TOKEN: '',
      AWS_PROFILE: '',
      AWS_CONFIG_FILE: '/dev/null',
      AWS_SHARED_CREDENTIALS_FILE: '/dev/null',
      AWS_REGION: 'us-east-1',
      AWS_EC2_METADATA_DISABLED: 'true',
      CDK_DISABLE_CLI_TELEMETRY: 'true',
      // A test that forgets to name its cluster must not reach the developer's own.
      KUBECONFIG: '/dev/null',
    },
  },
});
