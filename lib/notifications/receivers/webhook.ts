import { createHmac } from 'node:crypto';
import { API_VERSION } from '../../api/names.ts';
import type { Notification } from '../../api/notifier.ts';
import { toJson } from '../../base/json.ts';
import { dataOf } from '../words.ts';
import { call, type Endpoint } from './http.ts';
import type { Send } from './receiver.ts';

/** A CloudEvent 1.0. Its `source` and `id` are the same on every try, so that a receiver can drop repeats. */
export function cloudEvent(notification: Notification): object {
  const { id, type, at, namespace, bundle } = notification;
  return {
    specversion: '1.0',
    id,
    source: `/apis/${API_VERSION}/namespaces/${namespace}/bundles/${bundle}`,
    type: `dev.kubeferry.bundle.${type}`,
    subject: bundle,
    time: at,
    datacontenttype: 'application/json',
    data: dataOf(notification),
  };
}

export function webhook(endpoint: Endpoint): Send {
  return async (notification) => {
    const body = toJson(cloudEvent(notification));
    const signature = endpoint.token && createHmac('sha256', endpoint.token).update(body).digest('hex');
    await call(endpoint, {
      body,
      headers: { 'content-type': 'application/cloudevents+json; charset=utf-8' },
      credentials: signature ? { 'x-kubeferry-signature': `sha256=${signature}` } : undefined,
    });
  };
}
