import { expect, test } from 'vitest';
import manifest from '../../package.json' with { type: 'json' };
import lockfile from '../../package-lock.json' with { type: 'json' };

/** Libraries that kubeferry uses through a private API or an error text. docs/contributing.md says how. */
const HOOKED = ['@kubernetes/client-node', '@marcbachmann/cel-js', '@smithy/core', 'fauxqs', 'js-yaml', 'undici'];
/** The AWS SDK is released together with `@smithy/core`, so they are upgraded together. */
const AWS_SDK = Object.keys(manifest.devDependencies).filter((name) => /^@(aws-sdk|smithy)\//.test(name));

test.each([...new Set([...HOOKED, ...AWS_SDK])])('%s is pinned to the version in the lockfile', (name) => {
  expect(manifest.devDependencies[name]).toBe(lockfile.packages[`node_modules/${name}`].version);
});
