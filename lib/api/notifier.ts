import type { z } from 'zod';
import type { Metadata } from '../kube/objects.ts';
import type { Location, Resource } from '../kube/paths.ts';
import type * as journal from './journal-spec.ts';
import { API_VERSION } from './names.ts';
import type * as schema from './notifier-spec.ts';

export type EventType = z.infer<typeof journal.eventType>;
export type BundleEvent = z.infer<typeof journal.bundleEvent>;
export type OpenState = z.infer<typeof journal.openState>;
export type Journal = z.infer<typeof journal.journal>;
export type Repair = z.infer<typeof journal.repair>;
export type NotifierSpec = z.infer<typeof schema.notifierSpec>;
export type NotifierStatus = z.infer<typeof schema.notifierStatus>;
export type Notification = z.infer<typeof schema.notification>;

export type Notifier = {
  apiVersion: string;
  kind: 'Notifier';
  metadata: Metadata;
  spec: NotifierSpec;
  status?: NotifierStatus;
};

export const NOTIFIERS: Resource = { apiVersion: API_VERSION, plural: 'notifiers' };
/** On a Notifier: any new value sends a sample. */
export const TEST_ANNOTATION = 'kubeferry.dev/test';
/** The Kubernetes group of the notify function, which may write nothing but a Notifier's status. */
export const NOTIFY_GROUP = 'kubeferry:notify';

export function notifierAt({ namespace, name }: Pick<Metadata, 'namespace' | 'name'>): Location {
  return { ...NOTIFIERS, namespace, name };
}

/** The id of a test that has been asked for and has not run. */
export function pendingTest({ metadata, status }: Notifier): string | undefined {
  const id = metadata.annotations?.[TEST_ANNOTATION];
  return id && id !== status?.test?.id ? id : undefined;
}
