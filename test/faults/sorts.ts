// The objects that trials deliver. The first word of a name picks its row in `SORTS`.
import type { Any } from '../support/cluster.ts';
import { annotated, binding, configMap, crd, deployment, object, secret } from '../support/objects.ts';

export interface Sort {
  manifest(namespace: string, name: string, value: string): Any;
  valueOf(object: Any): string;
  /** Why it is never deleted, whatever is pushed. */
  readonly staysBecause?: 'holds data' | 'was kept on purpose';
  readonly isImmutable?: boolean;
  readonly isWithdrawn?: boolean;
  /** Its prune does not wait for the revision's health. */
  readonly goesEarly?: boolean;
  /** It runs a pod, which mounts what `mountsOf` gives for its value. */
  readonly isWorkload?: boolean;
  /** What an operator creates for it. It owns the first, and each of them owns the next. */
  readonly owns?: readonly string[];
  /** An operator gives it a finalizer. */
  readonly isFinalized?: boolean;
}

/** The kind that the trials' operator serves. */
export const APPLIANCES = crd('faults.example', 'Appliance');

/** The ConfigMap and the Secret that a workload's pod uses. */
export const mountsOf = (value: string): [string, string] => [`conf-${value}`, `key-${value}`];

const mapWith = (annotations: Record<string, string>): Sort => ({
  manifest: (namespace, name, value) => annotated(configMap(namespace, name, { value }), annotations),
  valueOf: ({ data }) => data?.value,
});

const CLAIM = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Mi' } } };

const claimWith = (metadata: Any): Sort => ({
  manifest: (namespace, name, value) =>
    object(
      'v1',
      'PersistentVolumeClaim',
      name,
      { metadata: { labels: { value }, ...metadata }, spec: CLAIM },
      namespace,
    ),
  valueOf: ({ metadata }) => metadata.labels?.value,
  staysBecause: 'holds data',
});

const APPLIANCE: Sort = {
  manifest: (namespace, name, value) => object('faults.example/v1', 'Appliance', name, { spec: { value } }, namespace),
  valueOf: ({ spec }) => spec.value,
};

/** As in an export from another cluster. The garbage collector takes an object whose owner does not exist. */
const UNKNOWN_OWNER = {
  apiVersion: 'v1',
  kind: 'ConfigMap',
  name: 'gone',
  uid: '00000000-0000-4000-8000-000000000000',
};

function workload(namespace: string, name: string, value: string): Any {
  const [map, key] = mountsOf(value);
  const envFrom = [{ configMapRef: { name: map } }, { secretRef: { name: key } }];
  return deployment(namespace, name, {}, { image: `app:${value}`, envFrom });
}

const SORTS: Readonly<Record<string, Sort>> = {
  // With `All`, the owner mark is the one thing that keeps a stranger's object of the same name from being pruned.
  map: mapWith({ prune: 'All' }),
  kept: { ...mapWith({ prune: 'None' }), staysBecause: 'was kept on purpose' },
  fragile: { ...mapWith({ 'on-blocked': 'Withdraw' }), isWithdrawn: true },
  binding: { manifest: binding, valueOf: ({ roleRef }) => roleRef.name, isImmutable: true, goesEarly: true },
  claim: claimWith({}),
  export: claimWith({ ownerReferences: [UNKNOWN_OWNER] }),
  app: { manifest: workload, valueOf: ({ spec }) => spec.template.spec.containers[0].image.slice(4), isWorkload: true },
  conf: mapWith({}),
  key: {
    manifest: (namespace, name, value) => secret(namespace, name, { value }),
    valueOf: ({ data }) => atob(data?.value ?? ''),
  },
  db: { ...APPLIANCE, owns: ['claim'] },
  shard: { ...APPLIANCE, owns: ['conf', 'claim'] },
  store: { ...mapWith({}), owns: ['claim'] },
  cache: { ...APPLIANCE, owns: ['conf'], isFinalized: true },
};

export const sortOf = (name: string): Sort => SORTS[name.split('-')[0]!]!;
