import pMap from 'p-map';
import type { KubeClient } from '../../lib/kube/client.ts';
import { hasCode, messageOf } from '../../lib/kube/errors.ts';
import { pathOf } from '../../lib/kube/paths.ts';

export interface Verdict {
  /** `skipped`: it could not be checked from here, which is neither good nor bad. */
  readonly state: 'ok' | 'skipped' | 'warning' | 'fault';
  readonly message: string;
  readonly remedy?: string;
}

export interface Check extends Verdict {
  readonly subject: string;
}

export function ok(message: string): Verdict {
  return { state: 'ok', message };
}

export function fault(message: string, remedy: string): Verdict {
  return { state: 'fault', message, remedy };
}

/** One check that throws does not end the others. */
export async function check(subject: string, judge: () => Promise<Verdict>, remedy: string): Promise<Check> {
  const verdict = await judge().catch(
    (error: unknown): Verdict =>
      hasCode(error, 403)
        ? { state: 'skipped', message: messageOf(error), remedy: 'run doctor as an administrator' }
        : fault(messageOf(error), remedy),
  );
  return { subject, ...verdict };
}

export interface Right {
  readonly verb: string;
  readonly group: string;
  readonly resource: string;
  readonly subresource?: string;
  readonly namespace?: string;
  readonly name?: string;
}

const AUTHORIZATION = 'authorization.k8s.io/v1';

function spell({ verb, resource, subresource, namespace, name }: Right): string {
  return [verb, subresource ? `${resource}/${subresource}` : resource, name, namespace && `in ${namespace}`]
    .filter(Boolean)
    .join(' ');
}

/** The rights that the API server denies: to a group, or without one, to the client itself. */
export async function denied(client: KubeClient, rights: readonly Right[], group?: string): Promise<string[]> {
  const kind = group ? 'SubjectAccessReview' : 'SelfSubjectAccessReview';
  const path = pathOf({ apiVersion: AUTHORIZATION, plural: `${kind.toLowerCase()}s` });
  const review = async (right: Right): Promise<string[]> => {
    const body = { apiVersion: AUTHORIZATION, kind, spec: { resourceAttributes: right, groups: group && [group] } };
    const { status } = await client.request<{ status: { allowed: boolean } }>('POST', path, { body });
    return status.allowed ? [] : [spell(right)];
  };
  return (await pMap(rights, review, { concurrency: 16 })).flat();
}
