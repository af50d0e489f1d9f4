import { beforeEach, describe, expect, it } from 'vitest';
import { kubeconfigFor } from '../../infra/local/kubeconfig.ts';
import { until } from '../support/cluster.ts';
import { binding, object, secret } from '../support/objects.ts';
import { refusal } from '../support/proxy.ts';
import { SWEEP_MS } from './rig.ts';
import { BLOWS } from './tamper.ts';
import { assertSound, useRig } from './use-rig.ts';

const rig = useRig({ controllers: false });
const NEVER = 3600_000;
const BEFORE = { 'map-same': 'v1', 'map-changed': 'v1', 'map-dropped': 'v1', 'binding-x': 'v1' };
const AFTER = { 'map-same': 'v1', 'map-changed': 'v2', 'map-added': 'v1', 'binding-x': 'v2' };

beforeEach(() => {
  rig.fault = undefined;
  rig.isRealTime = false;
  Object.assign(rig.options, { sweepMs: SWEEP_MS, silenceMs: undefined });
  return rig.restart();
});

/** Starts from a converged Bundle. No outage may be reported as a manifest's failure. */
async function survives(play, items = BEFORE) {
  const trial = await rig.run('the trial', async (trial) => {
    await trial.push('a', items);
    await trial.settle();
    await play(trial);
  });
  assertSound(trial);
  expect(trial.log.filter((line) => /ManifestsFailed|SourceError/.test(line))).toEqual([]);
  return trial;
}

async function change(trial) {
  await trial.site.drift('map-same', 'edit');
  await trial.push('a', AFTER);
}

/** Without the sweep, only what is under test can bring the engine round. */
function withoutSweeps(options = {}) {
  Object.assign(rig.options, { sweepMs: NEVER, ...options });
  return rig.restart();
}

const proxies = () => [rig.hub.proxy, rig.target.proxy];

describe('an API server', () => {
  it('that throttles, fails, resets and refuses at every third request is outlasted', () =>
    survives(async (trial) => {
      const blows = [
        BLOWS.throttle,
        BLOWS.error,
        'reset',
        'reset-after',
        refusal(401, 'Unauthorized', 'expired'),
        { status: 502, body: '<html>' },
      ];
      const counts = { hub: 0, target: 0 };
      rig.fault = (_, side) => (++counts[side] % 3 === 0 ? blows[counts[side] / 3 - 1] : undefined);
      await change(trial);
      await trial.settle();
      expect(Math.min(counts.hub, counts.target)).toBeGreaterThanOrEqual(3 * blows.length);
    }));

  it('that answers 429 with Retry-After is asked again within the pass', () =>
    survives(async (trial) => {
      trial.traffic.ambush.arm({ shape: /^PATCH target/, blow: 'throttle' });
      await trial.push('a', { ...BEFORE, 'map-changed': 'v2' });
      await trial.settle();
      expect([trial.traffic.ambush.struck, trial.traffic.messages.filter(({ reason }) => reason === 'retry')]).toEqual([
        1,
        [],
      ]);
    }));

  it.each(['hub', 'target'])('that is killed at a write and comes back, as the %s, is caught up with', (side) =>
    survives(async (trial) => {
      const restarted = Promise.withResolvers();
      rig.fault = ({ isWrite }, at) => {
        if (!isWrite || at !== side) return;
        rig.fault = undefined;
        restarted.resolve(rig[side].plane.restart());
      };
      await change(trial);
      await restarted.promise;
      await trial.settle();
      await trial.site.drift('map-changed', 'delete');
    }),
  );

  it('that refuses expired credentials is reported, and caught up with once they are replaced', async () => {
    await withoutSweeps();
    await survives(async (trial) => {
      const account = object('v1', 'ServiceAccount', 'renewed', {}, trial.id);
      await rig.target.apply(account);
      const subject = { kind: 'ServiceAccount', name: 'renewed', namespace: trial.id };
      await rig.target.apply(binding(undefined, trial.id, 'cluster-admin', [subject]));
      const path = `/api/v1/namespaces/${trial.id}/serviceaccounts/renewed/token`;
      const { status } = await rig.target.client.request('POST', path, { body: { spec: {} } });

      const expired = `Bearer ${rig.target.plane.token}`;
      rig.fault = ({ headers }) => (headers.authorization === expired ? refusal(401, 'Unauthorized', 'no') : undefined);
      rig.target.proxy.cutWatches();
      await change(trial);
      const { status: said } = await rig.reaches(trial.bundleOf('a'), 'ClusterUnreachable');
      expect(said.conditions).toContainEqual(
        expect.objectContaining({ type: 'Applied', status: 'Unknown', message: expect.stringContaining('401') }),
      );
      const value = kubeconfigFor({ ...rig.target.plane, url: rig.target.proxy.url, token: status.token });
      await rig.hub.apply(secret('kubeferry', `${trial.id}-kubeconfig`, { value }));
    });
  });
});

describe('a watch', () => {
  it.each([
    ['is reset', (proxy) => proxy.cutWatches(), undefined],
    ['ends with 410', (proxy) => proxy.expireWatches(), undefined],
    ['goes silent', () => {}, 2000],
  ])('that %s loses neither the push nor the drift that it missed', async (_, end, silenceMs) => {
    await withoutSweeps({ silenceMs });
    await survives(async (trial) => {
      // A watch that is opened again from where it was would be sent what it missed.
      const listed = new Set();
      rig.fault = ({ isWatch, path }, side) => {
        if (isWatch && !listed.has(side + path)) return refusal(410, 'Expired', 'too old resource version');
        listed.add(side + path);
      };
      await rig.settled();
      for (const act of [() => trial.site.drift('map-same', 'delete'), () => trial.push('a', AFTER)]) {
        listed.clear();
        for (const proxy of proxies()) proxy.silenceWatches();
        await act();
        for (const proxy of proxies()) end(proxy);
        await trial.settle();
      }
    });
  });
});

describe('the queues', () => {
  it('may duplicate, reorder, drop or refuse messages', async () => {
    const faults = ['duplicate', 'delay', 'drop', 'fail', 'refuse'];
    const play = (fault) => async (trial) => {
      // The first message of each kind and every other one after it, so that each hop meets the fault.
      const counts = {};
      trial.traffic.messageFault = ({ cluster, reason }) => {
        counts[cluster + reason] = (counts[cluster + reason] ?? 0) + 1;
        return counts[cluster + reason] % 2 === 1 ? fault : undefined;
      };
      trial.traffic.ambush.arm({ shape: /^PATCH target .*map-changed/, blow: 'error' });
      await change(trial);
      await trial.settle();
      expect(trial.traffic.tampered).toBeGreaterThan(2);
    };
    await Promise.all(faults.map((fault) => survives(play(fault))));
  });

  it('may all be lost, with a retry in them and while no watcher runs', () =>
    survives(async (trial) => {
      rig.fault = ({ method, path }) => (method === 'PATCH' && path.endsWith('/map-added') ? BLOWS.error : undefined);
      await trial.push('a', AFTER);
      await until('a retry', async () => (await rig.delivery(trial.bundleOf('a'), trial.id)).status.retry);
      await rig.pause();
      await trial.push('b', { 'map-of-b': 'v1' });
      await rig.replaceQueues();
      rig.fault = undefined;
      await rig.resume();
    }));

  it('may be lost between the inventory and the status, without Ready staying True over an unhealthy object', () =>
    survives(
      async (trial) => {
        const [name, claim] = [trial.bundleOf('a'), trial.site.manifest('claim-x')];
        const cut = Promise.withResolvers();
        rig.fault = ({ path }) => (/deliveries.*status$/.test(path) ? (cut.resolve() ?? 'reset') : undefined);
        await rig.target.setStatus(claim, { phase: 'Lost' });
        await cut.promise;
        await rig.pause();
        await rig.replaceQueues();
        rig.fault = undefined;
        await rig.resume();
        await rig.when(name, ({ status }) => status.unhealthy?.[0].name === 'claim-x');
        await rig.target.setStatus(claim, { phase: 'Bound' });
      },
      { 'claim-x': 'v1' },
    ));
});

describe('a pass that reaches its deadline', () => {
  it.each([
    ['goes on in a new message', undefined],
    ['goes on even if that message is lost', 'drop'],
  ])('%s, and writes no object twice', async (_, fault) => {
    const many = Object.fromEntries(Array.from({ length: 80 }, (_, n) => [`map-many${n}`, 'v1']));
    const { traffic } = await survives(async (trial) => {
      trial.traffic.messageFault = ({ reason }) => (reason === 'continue' || reason === 'retry' ? fault : undefined);
      rig.fault = ({ method, path }) => {
        if (method === 'PATCH' && path.endsWith('/map-many1')) rig.skip(rig.options.passSeconds * 1000);
      };
      await trial.push('a', many);
      await trial.settle();
    });
    expect(traffic.messages).toContainEqual(
      expect.objectContaining({ reason: 'continue', cluster: expect.any(String) }),
    );
    expect(traffic.requests.filter(({ shape }) => /^PATCH target .*map-many/.test(shape))).toHaveLength(80);
  });
});

describe('a failing Delivery', () => {
  it('has one retry chain however many events it gets, and its fix waits for no retry', async () => {
    rig.isRealTime = true;
    await withoutSweeps();
    const trial = await rig.run('the chain', async (trial) => {
      const retry = async () => (await rig.delivery(trial.bundleOf('a'), trial.id))?.status?.retry;
      await trial.push('a', { 'binding-x': 'not/a/name', 'map-x': 'v1' });
      await until('a retry', retry);
      for (let event = 0; event < 12 || (await retry()).attempt < 3; event++) {
        if (event >= 12) await until('a third attempt', async () => (await retry()).attempt >= 3);
        await trial.site.drift('map-x', 'delete');
        await until('a repair', () => rig.target.get(trial.site.manifest('map-x')));
      }
      // A token is seen once on its way to the retry queue, and once more if it has come due.
      const tokens = Map.groupBy(
        trial.traffic.messages.flatMap(({ token }) => token ?? []),
        (token) => token,
      );
      expect([...tokens.values()].slice(0, -1).filter(({ length }) => length !== 2)).toEqual([]);
      expect(tokens.size).toBeLessThanOrEqual((await retry()).attempt + 1);

      trial.traffic.messageFault = ({ reason }) => (reason === 'retry' ? 'drop' : undefined);
      await trial.push('a', { 'binding-x': 'v1', 'map-x': 'v1' });
      await trial.settle(true);
    });
    assertSound(trial);
  });
});
