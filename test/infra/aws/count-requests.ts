// Counts what one change costs on the local pipeline, for docs/cost.md: node test/infra/aws/count-requests.ts CLUSTERS
import { measuresOf } from '../../../lib/telemetry/metrics.ts';
import type { Any } from '../../support/cluster.ts';
import { Fleet } from '../../support/fleet.ts';
import { configMap, namespace } from '../../support/objects.ts';

const clusters = Number(process.argv[2] ?? 10);
const OBJECTS = 20;
const CHANGES = 5;

const fleet = new Fleet();
await fleet.start();
try {
  // One API server stands for every cluster, each with objects and inventories of its own.
  const names = Array.from({ length: clusters }, (_, index) => `c${index}`);
  for (const name of names) {
    await fleet.target.apply(namespace(name));
    await fleet.join(name, fleet.target.plane.kubeconfig, {}, { stateNamespace: name });
  }
  const manifests = (version: number) =>
    Array.from({ length: OBJECTS }, (_, index) =>
      configMap('default', `{{ferry cluster.name }}-${index}`, { version: index === 0 ? `${version}` : '0' }),
    );
  const deliver = (version: number) => fleet.deliver('app', manifests(version), { targets: { clusterNames: names } });
  await deliver(0);
  await fleet.settled(3000);

  let counts: Record<string, number> = {};
  const add = (what: string, amount = 1) => (counts[what] = (counts[what] ?? 0) + amount);
  const count =
    (next: Any, { commandName }: Any) =>
    async (args: Any) => {
      const answer = await next(args);
      if (/^(Send|Delete|Change)/.test(commandName) || answer.output.Messages?.length) add('SQS requests');
      if (answer.output.Messages?.length) add(`${args.input.QueueUrl.split('/').at(-1)} invocations`);
      return answer;
    };
  fleet.queues.client.middlewareStack.add(count, { step: 'initialize' });
  // The client has cached its stack of middleware.
  Object.assign(fleet.queues.client.config, { cacheMiddleware: false });

  const measure = async (title: string, times: number, act: (round: number) => Promise<unknown>) => {
    counts = {};
    const [events, messages] = [fleet.events.length, fleet.messages.length];
    for (let round = 1; round <= times; round++) await act(round).then(() => fleet.settled(3000));
    const logged = fleet.events.slice(events).filter(({ type }) => type !== 'heartbeat');
    add('messages', fleet.messages.length - messages);
    add('apply passes', logged.filter(({ type }) => type === 'pass').length);
    add('log lines', logged.length + logged.filter((event) => measuresOf(event).length > 0).length);
    console.log(title, Object.fromEntries(Object.entries(counts).map(([what, total]) => [what, total / times])));
  };
  await measure(`one change to ${clusters} clusters`, CHANGES, deliver);
  await measure('a new watch run, at rest', 1, () => fleet.restart());
} finally {
  await fleet.stop();
}
