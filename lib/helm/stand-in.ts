import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { type JsonObject, toJson } from '../base/json.ts';
import { AGGREGATED_DISCOVERY } from '../kube/discovery.ts';
import { groupOf } from '../kube/objects.ts';
import type { Capabilities, ServedResource } from './capabilities.ts';
import type { Lookup, LookupReader } from './settings.ts';

const RESOURCE_PATH = /^\/(?:api\/(v1)|apis\/([^/]+\/[^/]+))(?:(?:\/namespaces\/([^/]+))?\/([^/]+)(?:\/([^/]+))?)?$/;
const NOT_FOUND = { kind: 'Status', apiVersion: 'v1', status: 'Failure', reason: 'NotFound', code: 404 };
const VERBS = ['get', 'list'];

function discoveryOf({ resources }: Capabilities, isCore: boolean): JsonObject {
  const groups = Map.groupBy(Object.keys(resources), groupOf);
  const versionOf = (apiVersion: string): JsonObject => {
    const type = { group: groupOf(apiVersion), version: apiVersion.split('/').at(-1) };
    const described = resources[apiVersion]?.map(({ plural, kind, namespaced, subresourceKinds = [] }) => ({
      resource: plural,
      responseKind: { ...type, kind },
      scope: namespaced ? 'Namespaced' : 'Cluster',
      verbs: VERBS,
      subresources: subresourceKinds.map((other) => ({
        subresource: other.toLowerCase(),
        responseKind: { ...type, kind: other },
      })),
    }));
    return { version: type.version, resources: described, freshness: 'Current' };
  };
  const items = [...groups]
    .filter(([name]) => (name === '') === isCore)
    .map(([name, versions]) => ({ metadata: { name }, versions: versions.map(versionOf) }));
  return { kind: 'APIGroupDiscoveryList', apiVersion: 'apidiscovery.k8s.io/v2', items };
}

function resourceListOf(groupVersion: string, served: readonly ServedResource[]): JsonObject {
  const resources = served.map(({ plural, kind, namespaced }) => ({ name: plural, kind, namespaced, verbs: VERBS }));
  return { kind: 'APIResourceList', apiVersion: 'v1', groupVersion, resources };
}

async function answer(path: string, capabilities: Capabilities, read: LookupReader): Promise<JsonObject | null> {
  if (path === '/version') return capabilities.version;
  if (path === '/api' || path === '/apis') return discoveryOf(capabilities, path === '/api');
  const [core, grouped, namespace, plural, name] = (RESOURCE_PATH.exec(path) ?? [])
    .slice(1)
    .map((part: string | undefined) => part && decodeURIComponent(part));
  const apiVersion = core ?? grouped ?? '';
  const served = capabilities.resources[apiVersion];
  if (!served || plural === undefined) return served ? resourceListOf(apiVersion, served) : null;
  const kind = served.find((resource) => resource.plural === plural)?.kind;
  if (kind === undefined) return null;
  const lookup: Lookup = { apiVersion, kind, plural, ...(namespace && { namespace }), ...(name && { name }) };
  const body = await read(lookup);
  return body ?? (name ? null : { apiVersion, kind: `${kind}List`, metadata: {}, items: [] });
}

export interface StandIn extends Disposable {
  readonly kubeconfig: string;
}

/**
 * A server on loopback that Helm takes for the cluster, so that Helm holds no credential. It serves the version,
 * discovery and `lookup`'s reads, under a path that other users of the machine cannot guess.
 */
export async function startStandIn(
  capabilities: Capabilities,
  read: LookupReader,
  onError: (error: unknown) => void,
): Promise<StandIn> {
  const prefix = `/${randomUUID()}`;
  const server = createServer(async ({ method, url = '' }, response) => {
    const path = method === 'GET' && url.startsWith(prefix) ? url.slice(prefix.length).replace(/\?.*/, '') : '';
    try {
      const body = await answer(path, capabilities, read);
      const type = path === '/api' || path === '/apis' ? AGGREGATED_DISCOVERY : 'application/json';
      response.writeHead(body ? 200 : 404, { 'content-type': type }).end(toJson(body ?? NOT_FOUND));
    } catch (error) {
      onError(error);
      response.writeHead(500).end();
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const address = `http://127.0.0.1:${(server.address() as AddressInfo).port}${prefix}`;
  return {
    kubeconfig: toJson({
      apiVersion: 'v1',
      kind: 'Config',
      clusters: [{ name: 'stand-in', cluster: { server: address } }],
      contexts: [{ name: 'stand-in', context: { cluster: 'stand-in' } }],
      'current-context': 'stand-in',
    }),
    [Symbol.dispose]() {
      server.close();
      server.closeAllConnections();
    },
  };
}
