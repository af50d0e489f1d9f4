import { dump } from 'js-yaml';
import type { Any } from '../support/cluster.ts';
import { binding, configMap, deployment, object, secret } from '../support/objects.ts';

type Random = (below: number) => number;

export function seeded(seed: number): Random {
  let state = seed * 2654435761 + 1;
  return (below) => {
    state = (state * 48271) % 2147483647;
    return Math.floor(state % below);
  };
}

const words = (random: Random, count: number) =>
  Array.from({ length: count }, () => random(1e9).toString(36)).join(' ');
const pairs = (random: Random) =>
  Object.fromEntries(Array.from({ length: 1 + random(5) }, (_, n) => [`key${n}`, words(random, 1 + random(12))]));

type Maker = (ns: string, name: string, random: Random) => Any;

const ALWAYS: Maker[] = [
  (ns, name, random) => configMap(ns, name, pairs(random)),
  (ns, name, random) => {
    const env = Array.from({ length: random(4) }, (_, n) => ({ name: `VAR_${n}`, value: words(random, 1) }));
    return deployment(ns, name, { replicas: 1 + random(3) }, { env, ports: [{ containerPort: 8000 + random(99) }] });
  },
];

const SOMETIMES: Maker[] = [
  (ns, name) => object('v1', 'ServiceAccount', name, {}, ns),
  (ns, name) =>
    object(
      'rbac.authorization.k8s.io/v1',
      'Role',
      name,
      { rules: [{ apiGroups: [''], resources: ['pods'], verbs: ['get', 'list'] }] },
      ns,
    ),
  (ns, name, random) => secret(ns, name, pairs(random)),
  (ns, name) => binding(ns, name, 'view'),
  (ns, name) =>
    object(
      'networking.k8s.io/v1',
      'NetworkPolicy',
      name,
      { spec: { podSelector: { matchLabels: { app: name } }, policyTypes: ['Ingress'] } },
      ns,
    ),
];

const STYLES = [{}, { indent: 4 }, { flowLevel: 3 }, { sortKeys: true, lineWidth: 40 }];

export interface Workload {
  namespaces: string[];
  objects: Any[];
  /** The objects as YAML, with this value in the one that changes. */
  yaml(value: string): string;
  /** That object, of any of the kinds. The value is its annotation `version`. */
  changing: Any;
}

/** Four kinds in equal parts. The seed picks two of them, the sizes, the number of namespaces and the style of the YAML. */
export function workload(seed: number, prefix: string, count: number): Workload {
  const random = seeded(seed);
  const namespaces = Array.from({ length: 1 + random(3) }, (_, n) => `${prefix}-${n}`);
  const offset = random(SOMETIMES.length);
  const makers = [...ALWAYS, SOMETIMES[offset]!, SOMETIMES[(offset + 1 + random(3)) % SOMETIMES.length]!];
  const objects = Array.from({ length: count }, (_, n) =>
    makers[n % makers.length]!(namespaces[random(namespaces.length)]!, `app-${n}`, random),
  );
  const changing = objects[random(count)];
  changing.metadata.annotations = { version: 'VERSION' };
  const style = STYLES[random(STYLES.length)];
  const text = objects.map((one) => `---\n${dump(one, style)}`).join('');
  return { namespaces, objects, changing, yaml: (value) => text.replace('VERSION', value) };
}
