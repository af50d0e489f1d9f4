import { randomBytes } from 'node:crypto';
import type { KubeClient } from '../../kube/client.ts';
import { ApiError, hasCode, isUnserved } from '../../kube/errors.ts';
import { groupKind, type KubeObject } from '../../kube/objects.ts';
import type { Location } from '../../kube/paths.ts';
import { CRD_KIND } from '../../render/kinds.ts';
import type { Target } from '../pass/target.ts';
import { classifyError, serverCause } from '../plan/errors.ts';

const IP_ADDRESSES = { apiVersion: 'networking.k8s.io/v1', plural: 'ipaddresses' };
/** Their name follows from their spec, so they cannot be tried under another. */
const NAMED_BY_SPEC = new Set([CRD_KIND, 'APIService.apiregistration.k8s.io']);

interface ServiceSpec {
  readonly clusterIP?: string;
  readonly clusterIPs?: readonly string[];
  readonly healthCheckNodePort?: number;
  readonly ports?: readonly { readonly nodePort?: number }[];
}

/** `invalid`: the manifest itself is at fault. `unproven`: something else stands in the way. */
export type PreflightFailure = { readonly is: 'invalid' | 'unproven'; readonly cause: string };

function specOf(service: KubeObject): ServiceSpec {
  return service.spec ?? {};
}

function addressesOf(service: KubeObject): string[] {
  const { clusterIP, clusterIPs = [] } = specOf(service);
  return [clusterIP ?? '', ...clusterIPs].filter((address) => address && address !== 'None');
}

/** The ports that the Service holds itself would be refused as taken, and that refusal would hide any other. */
function withoutOwnPorts(service: KubeObject, live: KubeObject): KubeObject {
  const held = new Set([
    specOf(live).healthCheckNodePort,
    ...(specOf(live).ports ?? []).map(({ nodePort }) => nodePort),
  ]);
  const free = (port: number | undefined): number | undefined => (held.has(port) ? undefined : port);
  const spec = specOf(service);
  const ports = spec.ports?.map((port) => ({ ...port, nodePort: free(port.nodePort) }));
  return { ...service, spec: { ...spec, ports, healthCheckNodePort: free(spec.healthCheckNodePort) } };
}

async function isTaken(client: KubeClient, services: Location, address: string): Promise<boolean> {
  try {
    const name = address.includes(':') ? new URL(`http://[${address}]`).hostname.slice(1, -1) : address;
    return (await client.get({ ...IP_ADDRESSES, name })) !== undefined;
  } catch (error) {
    if (!isUnserved(error)) throw error;
    return (await client.list({ ...services, namespace: undefined })).some((other) =>
      addressesOf(other).includes(address),
    );
  }
}

/** A dry run does not notice an address that another Service holds. */
async function takenAddress(
  client: KubeClient,
  at: Location,
  body: KubeObject,
  live: KubeObject,
): Promise<PreflightFailure | undefined> {
  for (const address of new Set(addressesOf(body)).difference(new Set(addressesOf(live)))) {
    if (await isTaken(client, at, address))
      return { is: 'invalid', cause: `spec.clusterIP: another Service has ${address}` };
  }
  return undefined;
}

function doubtFrom(error: unknown): PreflightFailure {
  if (!(error instanceof ApiError) || classifyError(error).state === 'Pending') throw error;
  return { is: hasCode(error, 403) ? 'unproven' : 'invalid', cause: serverCause(error) };
}

/** A create runs authorisation, validation and admission before it meets the name, so a clash means "would be accepted". */
async function tryCreate(client: KubeClient, at: Location, body: KubeObject): Promise<PreflightFailure | undefined> {
  try {
    await client.create(at, body, { dryRun: true });
    return undefined;
  } catch (error) {
    return hasCode(error, 409) && error.reason === 'AlreadyExists' ? undefined : doubtFrom(error);
  }
}

/** A create accepts a null or a repeated key that the apply which replaces the object would refuse. */
async function tryApply(client: KubeClient, at: Location, body: KubeObject): Promise<PreflightFailure | undefined> {
  const name = `kubeferry-${randomBytes(6).toString('hex')}`;
  try {
    await client.apply({ ...at, name }, { ...body, metadata: { ...body.metadata, name } }, undefined, { dryRun: true });
    return undefined;
  } catch (error) {
    const causes = hasCode(error, 422) ? (error.details.causes ?? []) : [];
    const isAboutName =
      causes.length > 0 && causes.every(({ field, message }) => field === 'metadata.name' || message?.includes(name));
    return isAboutName ? undefined : doubtFrom(error);
  }
}

/** Rule 4: undefined only if `body` would be accepted once `live` had gone. */
export async function preflightRecreate(
  { tenantClient: client, connection }: Target,
  at: Location,
  body: KubeObject,
  live: KubeObject,
): Promise<PreflightFailure | undefined> {
  const kind = groupKind(body);
  const probe = kind === 'Service' ? withoutOwnPorts(body, live) : body;
  const doubt =
    (await tryCreate(client, at, probe)) ?? (NAMED_BY_SPEC.has(kind) ? undefined : await tryApply(client, at, probe));
  return doubt ?? (kind === 'Service' ? takenAddress(connection.client, at, body, live).catch(doubtFrom) : undefined);
}
