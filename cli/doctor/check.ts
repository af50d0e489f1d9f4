import pMap from 'p-map';
import type { KubeClient } from '../../lib/kube/client.ts';
import { hasCode, messageOf } from '../../lib/kube/errors.ts';
import { pathOf } from '../../lib/kube/paths.ts';

export interface Diagnosis {
  /** `skipped`: it could not be checked from here, which is neither good nor bad. */
  readonly state: 'ok' | 'skipped' | 'warning' | 'fault';
  readonly message: string;
  readonly remedy?: string;
}

export interface Check extends Diagnosis {
  readonly subject: string;
}

export function ok(message: string): Diagnosis {
  return { state: 'ok', message };
}

export function fault(message: string, remedy: string): Diagnosis {
  return { state: 'fault', message, remedy };
}

/** Runs one check and turns an error into a result, so that the other checks still run. */
export async function check(subject: string, diagnose: () => Promise<Diagnosis>, remedy: string): Promise<Check> {
  const diagnosis = await diagnose().catch(
    (error: unknown): Diagnosis =>
      hasCode(error, 403)
        ? { state: 'skipped', message: messageOf(error), remedy: 'run doctor as an administrator' }
        : fault(messageOf(error), remedy),
  );
  return { subject, ...diagnosis };
}

export interface ResourceAttributes {
  readonly verb: string;
  readonly group: string;
  readonly resource: string;
  readonly subresource?: string;
  readonly namespace?: string;
  readonly name?: string;
}

const AUTHORIZATION = 'authorization.k8s.io/v1';

function describeAccess({ verb, resource, subresource, namespace, name }: ResourceAttributes): string {
  return [verb, subresource ? `${resource}/${subresource}` : resource, name, namespace && `in ${namespace}`]
    .filter(Boolean)
    .join(' ');
}

/** Describes the accesses that the API server denies to `group`, or without a group to the client itself. */
export async function denied(
  client: KubeClient,
  rights: readonly ResourceAttributes[],
  group?: string,
): Promise<string[]> {
  const kind = group ? 'SubjectAccessReview' : 'SelfSubjectAccessReview';
  const path = pathOf({ apiVersion: AUTHORIZATION, plural: `${kind.toLowerCase()}s` });
  const review = async (right: ResourceAttributes): Promise<string[]> => {
    const body = { apiVersion: AUTHORIZATION, kind, spec: { resourceAttributes: right, groups: group && [group] } };
    const { status } = await client.request<{ status: { allowed: boolean } }>('POST', path, { body });
    return status.allowed ? [] : [describeAccess(right)];
  };
  return (await pMap(rights, review, { concurrency: 16 })).flat();
}
