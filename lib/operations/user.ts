import type { KubeClient } from '../kube/client.ts';
import { ignoreCodes } from '../kube/errors.ts';

const AUTHENTICATION = 'authentication.k8s.io/v1';

interface SelfSubjectReview {
  readonly status?: { readonly userInfo?: { readonly username?: string } };
}

/** The caller's name as the hub knows it. Undefined if the hub does not say. */
export async function whoAmI(hub: KubeClient): Promise<string | undefined> {
  const body = { apiVersion: AUTHENTICATION, kind: 'SelfSubjectReview' };
  const review = await hub
    .request<SelfSubjectReview>('POST', `/apis/${AUTHENTICATION}/selfsubjectreviews`, { body })
    .catch(ignoreCodes(403, 404));
  return review?.status?.userInfo?.username;
}

export interface Signature {
  readonly by?: string;
  readonly at: string;
}

/** The author and time for a record that is made now. */
export async function sign(hub: KubeClient): Promise<Signature> {
  return { by: await whoAmI(hub), at: new Date().toISOString() };
}
