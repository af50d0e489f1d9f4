import { WEBHOOK_CONFIGURATION } from '../../health/built-in.ts';
import { isBuiltInGroup } from '../../kube/built-in.ts';
import { groupKind, groupOf, keyOf, nameOf, type TypeMeta } from '../../kube/objects.ts';
import { CRD_KIND, crdKeyOf } from '../../render/kinds.ts';
import type { Rendered } from '../../render/render.ts';

const PHASES: readonly (readonly string[])[] = [
  ['Namespace', CRD_KIND],
  [
    'ServiceAccount',
    'Role.rbac.authorization.k8s.io',
    'ClusterRole.rbac.authorization.k8s.io',
    'ConfigMap',
    'Secret',
    'LimitRange',
    'ResourceQuota',
    'NetworkPolicy.networking.k8s.io',
    'IngressClass.networking.k8s.io',
    'PriorityClass.scheduling.k8s.io',
    'RuntimeClass.node.k8s.io',
    'StorageClass.storage.k8s.io',
    'PersistentVolume',
  ],
  // Workloads and all other built-in kinds, and then custom resources.
  [],
  [],
  [
    'MutatingWebhookConfiguration.admissionregistration.k8s.io',
    'ValidatingWebhookConfiguration.admissionregistration.k8s.io',
    'ValidatingAdmissionPolicyBinding.admissionregistration.k8s.io',
    'MutatingAdmissionPolicyBinding.admissionregistration.k8s.io',
    'APIService.apiregistration.k8s.io',
  ],
];
const [WORKLOADS, CUSTOM_RESOURCES] = [2, 3];
const PHASE_OF = new Map(PHASES.flatMap((kinds, phase) => kinds.map((kind) => [kind, phase] as const)));

/** Within a round, kinds are applied phase by phase, so that what an object refers to exists before it does. */
export function phaseOf(type: TypeMeta): number {
  return PHASE_OF.get(groupKind(type)) ?? (isBuiltInGroup(groupOf(type.apiVersion)) ? WORKLOADS : CUSTOM_RESOURCES);
}

/** Such an object is unhealthy only for want of a caBundle, which a later wave or a hook may be there to add. */
export function awaitsCaBundle(type: TypeMeta): boolean {
  return WEBHOOK_CONFIGURATION.test(groupKind(type));
}

export interface OrderedManifest {
  readonly manifest: Rendered;
  /** Keys of the Bundle's objects that must exist before this one can be created: its namespace, CRD and templates. */
  readonly prerequisites: readonly string[];
  /** The members of the dependency cycle that it is in. */
  readonly cycle?: readonly string[];
  /** Its phase's position in the whole pass. */
  readonly rank: number;
}

/** Phases that go one after another with no wait for health. A later round needs the results of the earlier ones. */
export interface Round {
  readonly wave: number;
  readonly phases: readonly (readonly OrderedManifest[])[];
}

interface Node {
  readonly manifest: Rendered;
  prerequisites: Node[];
  /** The nodes that must be ready first, which puts this one in a later round. */
  awaits: Node[];
  wave: number;
  depth?: number;
  cycle?: string[];
}

function link(nodes: ReadonlyMap<string, Node>, node: Node, dependencyKeys: readonly string[]): void {
  const { ref, mapping, original } = node.manifest;
  const among = (keys: readonly (string | undefined)[]): Node[] => keys.flatMap((key) => (key && nodes.get(key)) || []);
  const templates = among(original?.after?.map((template) => keyOf({ ...template, namespace: ref.namespace })) ?? []);
  const containers = among([ref.namespace && `Namespace//${ref.namespace}`, mapping && crdKeyOf(mapping)]);
  node.prerequisites = [...containers, ...templates];
  node.awaits = [...templates, ...among(dependencyKeys)];
  // An object of an early wave still needs its namespace.
  for (const container of containers) {
    if (container.manifest.policy.wave === undefined) container.wave = Math.min(container.wave, node.wave);
  }
}

function markCycle(members: readonly Node[]): void {
  const names = members.map(({ manifest }) => nameOf(manifest.ref));
  for (const member of members) member.cycle ??= names;
}

function edgesOf({ awaits, prerequisites }: Node): Node[] {
  return [...awaits, ...prerequisites];
}

/** The depth of the last node of `path`. Each of its edges has a depth by now, or is on `path` and so closes a cycle. */
function depthAtEnd(node: Node, path: readonly Node[]): number {
  let depth = 0;
  for (const edge of edgesOf(node)) {
    const step = node.awaits.includes(edge) ? 1 : 0;
    if (edge.depth === undefined) markCycle(path.slice(path.indexOf(edge)));
    // The node waits for a later wave, and that wave waits for the node's.
    else if (edge.wave > node.wave) markCycle([node, edge]);
    else if (edge.wave === node.wave) depth = Math.max(depth, edge.depth + step);
  }
  return depth;
}

/** Depth-first with its own stack, since a chain may be as long as the Bundle. */
function measureDepth(root: Node): void {
  const path = [root];
  const visited = new Set(path);
  for (let node = path.at(-1); node; node = path.at(-1)) {
    const next = edgesOf(node).find((edge) => edge.depth === undefined && !visited.has(edge));
    if (next) {
      path.push(next);
      visited.add(next);
    } else {
      node.depth = depthAtEnd(node, path);
      path.pop();
    }
  }
}

function ascending<T>(items: readonly T[], by: (item: T) => number): [number, T[]][] {
  return [...Map.groupBy(items, by)].sort(([a], [b]) => a - b);
}

/** Puts manifests in order: by wave, then after what they depend on, then by phase. */
export function orderManifests(
  manifests: readonly Rendered[],
  dependencyKeysOf: (manifest: Rendered) => readonly string[],
): Round[] {
  const all = manifests.map(
    (manifest): Node => ({ manifest, prerequisites: [], awaits: [], wave: manifest.policy.wave ?? 0 }),
  );
  const nodes = new Map(all.map((node) => [node.manifest.key, node]));
  for (const node of all) link(nodes, node, dependencyKeysOf(node.manifest));
  for (const node of all) if (node.depth === undefined) measureDepth(node);
  const rounds = ascending(all, ({ wave }) => wave).flatMap(([wave, members]) =>
    ascending(members, ({ depth = 0 }) => depth).map(([, round]) => ({ wave, round })),
  );
  return rounds.map(({ wave, round }, index) => ({
    wave,
    phases: ascending(round, ({ manifest }) => phaseOf(manifest.ref)).map(([phase, members]) =>
      members.map(({ manifest, prerequisites, cycle }) => ({
        manifest,
        prerequisites: prerequisites.map((node) => node.manifest.key),
        cycle,
        rank: index * PHASES.length + phase,
      })),
    ),
  }));
}
