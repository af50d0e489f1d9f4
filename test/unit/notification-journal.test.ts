import { expect, test } from 'vitest';
import { collect, OUTBOX } from '../../lib/notifications/collect.ts';
import { updateJournal } from '../../lib/notifications/journal.ts';
import { deriveConditions } from '../../lib/status/conditions.ts';
import type { Any } from '../support/cluster.ts';

const START = Date.parse('2027-01-08T10:00:00Z');
const iso = (ms: number) => new Date(START + ms).toISOString();
const sha = 'a'.repeat(40);

/** A Bundle on 100 clusters, with what its clusters are doing. */
function statusOf({ revision = 2, failed = 0, available = 0, down = [], rollout = {} }: Any): Any {
  const waiting = down.length > 0 ? ['Unknown', 'ClusterUnreachable'] : ['Unknown', 'Progressing'];
  const [status, reason] = failed ? ['False', 'ManifestsFailed'] : available === 100 ? ['True', 'Applied'] : waiting;
  const conditions = deriveConditions({ status, reason, message: `${failed} failed` } as Any);
  return {
    revision,
    origins: [{ url: 'https://git.example/shop/fleet', id: sha }],
    conditions: Object.entries(conditions).map(([type, state]) => ({ type, ...state, observedGeneration: 1 })),
    clusters: { selected: 100, applied: available, available, failed, unreachable: down.length },
    failures: failed ? [{ cluster: 'c0' }] : undefined,
    rollout:
      available + down.length === 100
        ? { completedRevision: revision }
        : { completedRevision: 1, waitsFor: 'Clusters', ...rollout },
  };
}

function play(steps: Any[], first: Any = {}, name = 'web'): Any {
  const metadata = { name, namespace: 'kubeferry', generation: 1, creationTimestamp: iso(0) };
  let bundle: Any = { metadata, spec: {}, status: statusOf(first) };
  for (const [index, step] of steps.entries()) {
    const { down = [], suspended = [], repairs = {}, completedAt, at = index * 1000 } = step;
    const fleet = {
      selected: new Set(Array.from({ length: 100 }, (_, number) => `c${number}`)),
      unreachable: new Map<string, Any>(
        down.map((cluster: string) => [cluster, { since: iso(0), cause: 'no answer' }]),
      ),
      away: new Set<string>([...down, ...suspended]),
      repairs: new Map<string, Any>(
        Object.entries(repairs).map(([cluster, ms]) => [cluster, { at: iso(ms as number), objects: 'ConfigMap c' }]),
      ),
    };
    const status = statusOf(step);
    bundle = {
      ...bundle,
      status: { ...status, journal: updateJournal({ bundle, status, fleet, completedAt, now: START + at }) },
    };
  }
  return {
    key: { namespace: 'kubeferry', bundle: name },
    events: bundle.status.journal?.events,
    journal: bundle.status.journal,
  };
}

const notifier = (spec: Any = {}, metadata: Any = {}): Any => ({
  metadata: { name: 'ops', namespace: 'kubeferry', generation: 1, creationTimestamp: iso(0), ...metadata },
  spec,
});
const told = (journals: Any[], spec?: Any, metadata?: Any) =>
  collect(notifier(spec, metadata), journals, START).outbox?.map(({ type }) => type) ?? [];
const HALTED = { failed: 100, rollout: { waitsFor: 'Halted', message: 'halted' } };
const WELL = { available: 100 };
const gate = (stage: string) => ({ available: 10, rollout: { waitsFor: 'Approval', stage } });

test.each<[string, Any[], string[], Any?]>([
  [
    'a failure that spreads and halts',
    [...Array.from({ length: 100 }, (_, index) => ({ failed: index + 1 })), HALTED],
    ['Failed'],
  ],
  ['a failure through another pass', [{ failed: 1 }, {}, { failed: 1 }], ['Failed']],
  ['a fix that fails too', [{ failed: 1 }, { revision: 3 }, { revision: 3, failed: 1 }], ['Failed', 'Failed']],
  [
    'a failure that returns',
    [WELL, { failed: 1 }, WELL, { failed: 1 }],
    ['Completed', 'Failed', 'Recovered', 'Failed'],
  ],
  ['a rollback', [{ failed: 1 }, { revision: 1 }, { revision: 1, ...WELL }], ['Failed', 'Recovered', 'Completed']],
  ['a failing cluster that is suspended', [{ failed: 1 }, { available: 99, suspended: ['c0'] }], ['Failed']],
  [
    'a recovery while another is suspended',
    [{ failed: 1 }, { available: 99, suspended: ['c1'] }],
    ['Failed', 'Recovered'],
  ],
  ['two gates', [gate('a'), {}, gate('a'), gate('b')], ['Approval', 'Approval']],
  [
    'an outage that spreads',
    [{ down: ['c1'] }, { down: ['c1', 'c2'] }, { down: ['c2'] }, {}],
    ['Unreachable', 'Recovered'],
  ],
  ['a later outage', [{ down: ['c1'] }, { down: ['c1', 'c2'], at: 600_000 }], ['Unreachable', 'Unreachable']],
  ['one repair on many clusters', [{ repairs: { c1: 1 } }, { repairs: { c1: 1, c2: 0 } }], ['DriftRepaired']],
  ['the same drift again', [{ repairs: { c1: 1 } }, { repairs: { c1: 2 } }], ['DriftRepaired', 'DriftRepaired']],
  ['a failure from before an upgrade', [{ failed: 1 }, {}, { failed: 1 }], [], { failed: 1 }],
  ['an outage from before an upgrade', [{ down: ['c1'] }], [], { down: ['c1'] }],
  ['a restored Bundle', [{ ...WELL, completedAt: iso(-5000) }, WELL], []],
  [
    'a clock that goes back',
    [
      { failed: 1, at: 9000 },
      { ...WELL, at: 0 },
    ],
    ['Failed', 'Recovered', 'Completed'],
  ],
])('%s', (_, steps, expected, first) => {
  expect(told([play(steps, first)])).toEqual(expected);
});

test('a Bundle at rest with no journal gets none', () => {
  expect(play([WELL], WELL).journal).toBeUndefined();
});

test('a failure names the commit and never suggests spreading it, and its halt reaches who asks for halts alone', () => {
  expect(play([HALTED]).events[0]).toMatchObject({
    revision: 2,
    commits: [{ sha }],
    command: 'kubeferry rollback web',
  });
  expect(play([{ ...HALTED, revision: 1 }]).events[0].command).toBe('kubeferry status web');
  expect(told([play([HALTED])], { events: ['Halted'] })).toEqual(['Halted']);
});

test('Bundles share the messages of one outage', () => {
  expect(told(['web', 'db'].map((name) => play([{ down: ['c1'] }, {}], {}, name)))).toEqual([
    'Unreachable',
    'Recovered',
  ]);
});

test('within the second of its creation, a Notifier takes only what was written after it', () => {
  const journal = play([{ failed: 1, at: 500 }]);
  const created = notifier({}, { resourceVersion: '20' });
  expect(told([{ ...journal, resourceVersion: '21' }], {}, created.metadata)).toEqual(['Failed']);
  const status = collect(created, [{ ...journal, resourceVersion: '19' }], START);
  expect(collect({ ...created, status }, [{ ...journal, resourceVersion: '22' }], START).outbox).toBeUndefined();
});

test('a wider filter brings no old news, and loses none that the narrower one took', () => {
  const status = collect(notifier({ events: ['Completed'] }), [], START);
  const edited = { ...notifier({}, { generation: 2, managedFields: [{ time: iso(60_000) }] }), status };
  expect(collect(edited, [play([{ failed: 1 }, WELL])], START).outbox).toMatchObject([{ type: 'Completed' }]);
});

test('a full outbox keeps the newest, and counts the rest', () => {
  const journals = Array.from({ length: OUTBOX.messages + 5 }, (_, at) => play([{ failed: 1, at }], {}, `b${at}`));
  const { outbox, dropped } = collect(notifier(), journals, START);
  expect([outbox![0]!.bundle, outbox!.length, dropped]).toEqual(['b5', OUTBOX.messages, 5]);
});

test('a Notifier that turns to GitHub keeps only the waiting messages that are about a commit', () => {
  const journal = play([{ failed: 1 }, { failed: 1, down: ['c1'] }]);
  const pushed = { key: { ...journal.key, bundle: 'db' }, events: [{ ...journal.events[0], commits: undefined }] };
  const status = collect(notifier(), [journal, pushed], START);
  const { outbox } = collect({ ...notifier({ github: {} }), status }, [], START);
  expect([status.outbox!.length, outbox]).toMatchObject([3, [{ type: 'Failed', bundle: 'web' }]]);
});
