import { z } from 'zod';
import { conditionsField, exactlyOneOf, labelSelector, objectName, rules } from './fields.ts';
import { bundleEvent, eventType } from './journal-spec.ts';
import type { Reason } from './reasons.ts';
import { retry, sourceRead } from './status.ts';

const receiver = (keys: string) =>
  z.strictObject({
    secretRef: z.strictObject({ name: objectName.describe("The Secret's name, in this namespace.") }).describe(keys),
  });

const filter = {
  bundleSelector: labelSelector
    .optional()
    .describe('The Bundles to report on, by default all: of this namespace, or from kubeferry of every namespace.'),
  events: z.array(eventType).min(1).max(16).optional().describe('The changes to report, by default all.'),
};

export const notifierSpec = z
  .strictObject({
    ...filter,
    slack: receiver("Its key url is an incoming webhook's URL.").optional().describe('Post to a Slack channel.'),
    webhook: receiver('Its key url is where to post. With the key token, requests are signed.')
      .optional()
      .describe('Post CloudEvents.'),
    github: receiver('Its key token may write commit statuses, and its key url names the repository or the API.')
      .optional()
      .describe('Set the status of the commit that a revision came from.'),
    eventBridge: z
      .strictObject({
        bus: z
          .string()
          .max(1600)
          .regex(/^(arn:aws[-a-z]*:events:[a-z]+(-[a-z]+)+-[0-9]+:[0-9]{12}:event-bus\/)?[-._A-Za-z0-9]+$/)
          .optional()
          .describe("The bus's name or ARN; by default the bus named default."),
      })
      .optional()
      .describe('Put events on an EventBridge bus.'),
  })
  .meta(rules(exactlyOneOf('slack', 'webhook', 'github', 'eventBridge')));

export const notification = bundleEvent.omit({ labels: true, follows: true, sharedAs: true }).extend({
  id: z.string().describe('The same each time that it is sent.'),
  type: z.string().describe('One of the events, or Test.'),
  namespace: z.string().describe("The Bundle's namespace."),
  bundle: z.string().describe('The Bundle.'),
});

export const notifierStatus = z.strictObject({
  observedGeneration: z.int().describe('The generation that this status describes; -1 until it has been seen.'),
  conditions: conditionsField<Reason>().optional().describe('Ready: False while the receiver fails.'),
  outbox: z.array(notification).optional().describe('The messages that wait to be sent, the oldest first.'),
  lastSentAt: z.string().optional().describe('When the receiver last took a message.'),
  dropped: z.int().optional().describe('How many messages were given up: refused for good, or pushed out of outbox.'),
  refusals: z.int().optional().describe('How often the receiver has refused the first message of outbox.'),
  notBefore: z.string().optional().describe("The end of the receiver's Retry-After."),
  retry: retry.optional().describe('The next try that is planned.'),
  since: z.string().optional().describe('Earlier events are not collected.'),
  filter: z.strictObject(filter).optional().describe('The bundleSelector and events that since applies to.'),
  cursors: z.record(z.string(), z.string()).optional().describe('By Bundle, the time of its last collected event.'),
  shared: z.array(z.string()).optional().describe('The sharedAs of the last such events that were collected.'),
  reads: z.array(sourceRead).optional().describe('The Secret and the Tenant that were read, so that a change is seen.'),
  test: z
    .strictObject({
      id: z.string().describe('The value of the annotation kubeferry.dev/test.'),
      error: z.string().optional().describe('Why the sample was not delivered.'),
    })
    .optional()
    .describe('The result of the last test.'),
});
