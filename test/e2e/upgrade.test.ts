import pMap from 'p-map';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { GROUP } from '../../lib/api/names.ts';
import { Discovery } from '../../lib/kube/discovery.ts';
import { Queues } from '../../lib/queue/queues.ts';
import type { Any } from '../support/cluster.ts';
import { Fleet, startProxied } from '../support/fleet.ts';
import { bundle, namespace, object } from '../support/objects.ts';
import { hasRelease, RELEASE, releasedCommand } from '../support/released.ts';
import { useUser } from './cli.ts';
import { SCENARIOS, type Stage } from './upgrade-scenarios.ts';

const NAMES = Object.keys(SCENARIOS);
const BUILD_MS = 600_000;

if (!hasRelease)
  process.stderr.write(`SKIPPED: the upgrade test needs commit ${RELEASE.commit}; run git fetch --unshallow\n`);

describe.skipIf(!hasRelease)(`an upgrade from ${RELEASE.version}`, () => {
  const fleet = new Fleet();
  let released: string;
  beforeAll(async () => {
    released = await releasedCommand();
    const [hub, canary, prod] = await Promise.all([startProxied(), startProxied(), startProxied()]);
    Object.assign(fleet, { hub, targets: { canary, prod } });
  }, BUILD_MS);
  afterAll(() => fleet.stop());
  const user = useUser(() => fleet.hub.plane.kubeconfig);

  function stageFor(name: string, command: string): Stage {
    const kubeferry = async (line: string) => {
      const { code, text } = await user.spawn(command, line.split(' ')).done;
      expect(code, `${command} ${line}\n${text}`).toBe(0);
      return text;
    };
    const push = (manifests: Any[], spec: Any = {}, goal = 'applied') => {
      user.write(`${name}.json`, manifests);
      user.write(`${name}.bundle.json`, [{ spec: { targets: { clusterNames: ['canary'] }, ...spec } }]);
      return kubeferry(`push ${name} -f ${name}.json --bundle ${name}.bundle.json --wait ${goal} --timeout 60s`);
    };
    return { name, fleet, kubeferry, push };
  }

  function withoutMarks({ metadata, ...content }: Any): Any {
    const { resourceVersion, managedFields, labels, annotations, generation, ...rest } = metadata;
    const others = (map = {}) => Object.entries(map).filter(([key]) => !key.startsWith(`${GROUP}/`));
    return { ...content, metadata: { ...rest, labels: others(labels), annotations: others(annotations) } };
  }

  /** Every object in the scenarios' namespaces, of whatever kind, and the revisions that each Bundle has and delivers. */
  async function observe(): Promise<Any> {
    const objects = await pMap(Object.values(fleet.targets), async ({ client }) => {
      const kinds = (await new Discovery(client).mapperFor([])).kinds();
      const listed = kinds.filter(({ namespaced, listable, kind }) => namespaced && listable && kind !== 'Event');
      const all = (await Promise.all(listed.map((kind) => client.list(kind)))).flat();
      return all.filter(({ metadata }) => NAMES.includes(metadata.namespace)).map(withoutMarks);
    });
    const revisions = await fleet.hub.list(object('v1', 'Secret', '', {}, 'kubeferry'), `${GROUP}/holds=revision`);
    const bundles = await fleet.hub.list(bundle(''));
    return {
      objects,
      revisions: revisions.map(({ metadata }) => metadata.name),
      bundles: bundles.map(({ metadata, spec, status }) => [
        metadata.name,
        spec.revision,
        status.revision,
        status.latestRevision,
      ]),
    };
  }

  /** The watcher asks for no pass where nothing has changed, and it is the passes that could do harm. */
  async function passOverEverything(): Promise<void> {
    const queues = new Queues(fleet.queues.client, fleet.queues.urls);
    const deliveries = await fleet.hub.list({ ...bundle(''), kind: 'Delivery' });
    for (const name of NAMES)
      await queues.send('place', { namespace: 'kubeferry', bundle: name, reason: 'source' }, 'upgrade');
    for (const { spec } of deliveries)
      await queues.send(
        'apply',
        { namespace: 'kubeferry', bundle: spec.bundle, cluster: spec.cluster, reason: 'drift' },
        'upgrade',
      );
    await fleet.settled(1000);
  }

  test('by itself deletes, runs and changes nothing, and makes no revision', { timeout: 240_000 }, async () => {
    const { kubeferry } = stageFor('', released);
    await kubeferry('install');
    for (const [name, target] of Object.entries(fleet.targets)) {
      await kubeferry(
        `join ${name} --label ring=${name} --from-kubeconfig ${user.write(name, target.proxy.kubeconfig)}`,
      );
      await Promise.all(NAMES.map((one) => target.apply(namespace(one))));
    }
    const functions = user.spawn(released, ['run']);
    await functions.prints('ready:');
    await pMap(Object.entries(SCENARIOS), ([name, { before }]) => before(stageFor(name, released)), { concurrency: 4 });
    functions.signal('SIGTERM');
    await functions.done;
    const before = await observe();
    expect(before.bundles).toHaveLength(NAMES.length);

    for (const { proxy } of Object.values(fleet.targets)) proxy.requests.length = 0;
    await user.runs('install');
    await fleet.replaceQueues();
    await fleet.resume();
    await passOverEverything();
    expect(await observe()).toEqual(before);
    const requests = Object.values(fleet.targets).flatMap(({ proxy }) => proxy.requests);
    expect(requests.filter(({ isWrite, method }) => isWrite && method === 'DELETE')).toEqual([]);
    expect(fleet.events.filter(({ type }) => type === 'error')).toEqual([]);
    expect(new Set(fleet.events.flatMap((event: Any) => (event.cluster && event.bundle) || []))).toEqual(
      new Set(NAMES),
    );
    expect(await fleet.activity()).toEqual([]);
  });

  test.each(NAMES)('goes on from the old state: %s', (name) => SCENARIOS[name].after(stageFor(name, 'kubeferry')));
});
