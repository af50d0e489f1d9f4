import { randomBytes } from 'node:crypto';
import { parseJson, toJson } from '../../base/json.ts';
import type { KubeClient } from '../../kube/client.ts';
import { ApiError, hasCode, isNotServed } from '../../kube/errors.ts';
import { groupKind, type KubeObject } from '../../kube/objects.ts';
import type { Location } from '../../kube/paths.ts';
import { CRD_KIND } from '../../render/kinds.ts';
import type { Target } from '../pass/target.ts';
import { classifyError, serverCause } from '../plan/errors.ts';

const IP_ADDRESSES = { apiVersion: 'networking.k8s.io/v1', plural: 'ipaddresses' };
/** The names of these kinds follow from their specs, so they cannot be tried under another name. */
const NAMED_BY_SPEC = new Set([CRD_KIND, 'APIService.apiregistration.k8s.io']);

interface ServiceSpec {
  readonly clusterIP?: string;
  readonly clusterIPs?: readonly string[];
  readonly healthCheckNodePort?: number;
  readonly ports?: readonly { readonly nodePort?: number }[];
}

/** `invalid`: the manifest itself is at fault. `refused`: something else, such as a quota, stands in the way. */
export interface PreflightFailure {
  readonly is: 'invalid' | 'refused';
  readonly cause: string;
}

declare const PASSED: unique symbol;

/** The API server would accept `body` at `at` once `live` has gone. Only `preflightRecreate` makes one. */
export interface PreflightPassed {
  readonly is: 'passed';
  readonly [PASSED]: true;
  readonly at: Location;
  readonly body: KubeObject;
  readonly live: KubeObject;
}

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
    if (!isNotServed(error)) throw error;
    return (await client.list({ ...services, namespace: undefined })).some((other) =>
      addressesOf(other).includes(address),
    );
  }
}

/** A dry run does not notice an address that another Service holds. */
async function checkAddresses(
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

function toFailure(error: unknown): PreflightFailure {
  if (!(error instanceof ApiError) || classifyError(error).state === 'Pending') throw error;
  return { is: hasCode(error, 403) ? 'refused' : 'invalid', cause: serverCause(error) };
}

/** A create runs authorisation, validation and admission before it checks the name, so a 409 means "would be accepted". */
export async function tryCreate(
  client: KubeClient,
  at: Location,
  body: KubeObject,
): Promise<PreflightFailure | undefined> {
  try {
    await client.create(at, body, { dryRun: true });
    return undefined;
  } catch (error) {
    return hasCode(error, 409) && error.reason === 'AlreadyExists' ? undefined : toFailure(error);
  }
}

function unusedName(): string {
  return `kubeferry-${randomBytes(6).toString('hex')}`;
}

/** A dry-run apply that creates `body` under another name. */
function applyAs(client: KubeClient, at: Location, body: KubeObject, name: string): Promise<KubeObject> {
  return client.apply({ ...at, name }, { ...body, metadata: { ...body.metadata, name } }, undefined, { dryRun: true });
}

/** What a create of `body` would store if `live` had gone. Undefined if the server will not say, as with a full quota. */
export async function previewCreate(
  client: KubeClient,
  at: Location,
  body: KubeObject,
  live: KubeObject,
): Promise<KubeObject | undefined> {
  const kind = groupKind(body);
  if (NAMED_BY_SPEC.has(kind)) return undefined;
  const name = unusedName();
  try {
    const created = await applyAs(client, at, kind === 'Service' ? withoutOwnPorts(body, live) : body, name);
    return parseJson(toJson(created).replaceAll(name, () => toJson(body.metadata.name).slice(1, -1)));
  } catch (error) {
    if (error instanceof ApiError) return undefined;
    throw error;
  }
}

/** A create accepts a null or a repeated key that the apply which replaces the object would refuse. */
async function tryApply(client: KubeClient, at: Location, body: KubeObject): Promise<PreflightFailure | undefined> {
  const name = unusedName();
  try {
    await applyAs(client, at, body, name);
    return undefined;
  } catch (error) {
    const causes = hasCode(error, 422) ? (error.details.causes ?? []) : [];
    const isAboutName =
      causes.length > 0 && causes.every(({ field, message }) => field === 'metadata.name' || message?.includes(name));
    return isAboutName ? undefined : toFailure(error);
  }
}

/** Finds out, by dry runs alone, whether `body` would be accepted once `live` had gone. */
export async function preflightRecreate(
  { tenantClient, adminClient }: Target,
  at: Location,
  body: KubeObject,
  live: KubeObject,
): Promise<PreflightPassed | PreflightFailure> {
  const kind = groupKind(body);
  const probe = kind === 'Service' ? withoutOwnPorts(body, live) : body;
  const failure =
    (await tryCreate(tenantClient, at, probe)) ??
    (NAMED_BY_SPEC.has(kind) ? undefined : await tryApply(tenantClient, at, probe)) ??
    (kind === 'Service' ? await checkAddresses(adminClient, at, body, live).catch(toFailure) : undefined);
  return failure ?? ({ is: 'passed', at, body, live } as PreflightPassed);
}
