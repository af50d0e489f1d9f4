import { existsSync } from 'node:fs';
import { expect, test } from 'vitest';
import { useUser } from './cli.ts';

const user = useUser();

test('demo --once checks every step and exits with 0', async () => {
  const text = await user.runs('demo --once');
  expect(text.match(/^✓/gm)).toHaveLength(6);
  expect(text).toContain('recreate RoleBinding shop/storefront on prod, staging');
  expect(text).toContain('the rollout is halted');
});

test('the demo stays up to be played with, and Ctrl-C, even twice, removes it', async () => {
  const demo = user.start('demo');
  await demo.prints('Ctrl-C stops');
  const [, setup] = demo.output.text.match(/^ {2}\. (\S+)$/m)!;
  const played = await user.shell(
    `. ${setup}; kubectl --context prod -n shop delete service storefront --wait=false; kubeferry status shop`,
  );
  expect(played).toContain('revision 4');
  await demo.prints('shop on prod: repaired Service shop/storefront');
  demo.signal('SIGINT');
  demo.signal('SIGINT');
  expect((await demo.done).code).toBe(0);
  expect(existsSync(setup!)).toBe(false);
});
