import { z } from 'zod';

export const eventType = z.enum([
  'Failed',
  'Halted',
  'Approval',
  'Completed',
  'DriftRepaired',
  'Unreachable',
  'Recovered',
]);

export const bundleEvent = z.strictObject({
  type: eventType.describe('What happened.'),
  at: z.string().describe('When it was recorded. No two events of a Bundle have the same time.'),
  revision: z.int().optional().describe("The Bundle's revision."),
  commits: z
    .array(z.strictObject({ url: z.string().describe('The repository.'), sha: z.string().describe('The commit.') }))
    .optional()
    .describe('The commits that it is about.'),
  reason: z.string().describe('The cause, for programs.'),
  message: z.string().describe('The cause, for people.'),
  command: z.string().optional().describe('What to run next.'),
  clusters: z.array(z.string()).optional().describe('The first few of the clusters that it is about.'),
  labels: z.record(z.string(), z.string()).optional().describe("The Bundle's labels at the time."),
  follows: eventType.optional().describe('A Notifier that reports this other event has told of the matter already.'),
  sharedAs: z.string().optional().describe('Events of several Bundles with the same value make one message.'),
});

export const openState = z.strictObject({
  type: eventType.describe('The event that began it.'),
  key: z.string().describe('What tells it from another state of that type.'),
  revision: z.int().optional().describe('The revision that it is about.'),
  at: z.string().optional().describe('When it began.'),
  clusters: z.array(z.string()).optional().describe('The clusters that must answer before it can end.'),
});

export const journal = z.strictObject({
  events: z.array(bundleEvent).optional().describe('The last 16 changes of state, the oldest first.'),
  open: z.array(openState).optional().describe('The states that have been recorded and have not ended.'),
  repairs: z.record(z.string(), z.string()).optional().describe('By cluster, the last repair that has been recorded.'),
});

export const repair = z.strictObject({
  at: z.string().describe('When drift was last repaired.'),
  objects: z.string().describe('The first few of the objects.'),
});
