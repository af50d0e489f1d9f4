// The manifests that the histories start from, and the fields that a history may add to each kind.
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { CASES } from '../support/cases.ts';
import { type Any, objectsIn } from '../support/cluster.ts';
import { annotated, binding, clusterRole, configMap, deployment, job, object } from '../support/objects.ts';

/** For each JSON pointer, the values that it may get. `-` appends to a list. */
export type Choices = Record<string, unknown[]>;

const under = (prefix: string, choices: Choices): Choices =>
  Object.fromEntries(Object.entries(choices).map(([pointer, values]) => [prefix + pointer, values]));

const CONTAINER: Choices = {
  '/image': ['app:2', 'app:latest', 'app'],
  '/imagePullPolicy': ['Always', 'Never'],
  '/command': [['sh'], []],
  '/args/-': ['--verbose'],
  '/env': [[]],
  '/env/-': [
    { name: 'DEBUG', value: '1' },
    { name: 'POD', valueFrom: { fieldRef: { fieldPath: 'metadata.name' } } },
  ],
  '/ports/-': [{ containerPort: 9099 }],
  '/resources': [{}, { limits: { cpu: '2000m' } }],
  '/securityContext': [{}, { privileged: true }],
  '/livenessProbe': [{ httpGet: { port: 80 } }, { exec: { command: ['true'] } }],
  '/stdin': [true, false],
};

const POD: Choices = {
  ...under('/spec/containers/0', CONTAINER),
  '/metadata/annotations/note': ['a', 'b'],
  '/spec/containers/-': [{ name: 'sidecar', image: 'side:1' }],
  '/spec/serviceAccountName': ['robot', 'other'],
  '/spec/serviceAccount': ['legacy', 'older'],
  '/spec/hostPID': [true, false],
  '/spec/dnsPolicy': ['Default'],
  '/spec/nodeSelector': [{}, { disk: 'ssd' }],
  '/spec/tolerations': [[], [{ operator: 'Exists' }]],
  '/spec/securityContext': [{}, { runAsUser: 7 }],
  '/spec/volumes/0': [{ name: 'scratch', hostPath: { path: '/' } }],
  '/spec/volumes/0/emptyDir': [{}, { medium: 'Memory' }],
};

const WORKLOAD: Choices = { ...under('/spec/template', POD), '/spec/minReadySeconds': [0, 5] };
const UPDATE_STRATEGY = { '/spec/updateStrategy': [{ type: 'OnDelete' }, { type: 'RollingUpdate' }, {}] };
const RULES = { '/rules/-': [{ apiGroups: [''], resources: ['secrets'], verbs: ['get'] }], '/rules': [[]] };
const SUBJECTS = { '/subjects/-': [{ kind: 'User', name: 'guest' }], '/subjects': [[]] };

const CHOICES: Record<string, Choices> = {
  Deployment: {
    ...WORKLOAD,
    '/spec/replicas': [0, 3],
    '/spec/paused': [true],
    '/spec/strategy': [{ type: 'Recreate' }, { rollingUpdate: { maxSurge: 2 } }, {}],
  },
  StatefulSet: { ...WORKLOAD, ...UPDATE_STRATEGY, '/spec/replicas': [2] },
  DaemonSet: { ...WORKLOAD, ...UPDATE_STRATEGY },
  ReplicaSet: WORKLOAD,
  CronJob: { ...under('/spec/jobTemplate/spec/template', POD), '/spec/suspend': [true], '/spec/timeZone': ['UTC'] },
  Job: { '/spec/activeDeadlineSeconds': [60], '/spec/backoffLimit': [0, 2], '/spec/suspend': [true] },
  Service: {
    '/spec/type': ['NodePort', 'LoadBalancer', 'ClusterIP'],
    '/spec/clusterIP': ['None'],
    '/spec/ports/-': [{ name: 'extra', port: 9099 }],
    '/spec/ports/0/targetPort': [8081],
    '/spec/sessionAffinity': ['ClientIP'],
    '/spec/ipFamilyPolicy': ['PreferDualStack'],
    '/spec/externalTrafficPolicy': ['Local'],
    '/spec/internalTrafficPolicy': ['Local'],
    '/spec/publishNotReadyAddresses': [true, false],
    '/spec/selector': [{}, { app: 'other' }],
  },
  NetworkPolicy: {
    '/spec/podSelector': [{}, { matchLabels: { app: 'none' } }],
    '/spec/ingress': [[], [{}]],
    '/spec/egress': [[], [{ ports: [{ port: 53 }] }]],
    '/spec/policyTypes': [['Ingress', 'Egress']],
  },
  Ingress: { '/spec/ingressClassName': ['other'], '/spec/tls': [[], [{ secretName: 'tls' }]] },
  PodDisruptionBudget: { '/spec/selector': [{}], '/spec/unhealthyPodEvictionPolicy': ['AlwaysAllow'] },
  HorizontalPodAutoscaler: { '/spec/minReplicas': [2], '/spec/behavior': [{ scaleDown: { selectPolicy: 'Min' } }] },
  Role: RULES,
  ClusterRole: RULES,
  RoleBinding: SUBJECTS,
  ClusterRoleBinding: SUBJECTS,
  ServiceAccount: { '/automountServiceAccountToken': [true, false], '/imagePullSecrets': [[], [{ name: 'pull' }]] },
  ConfigMap: { '/data/extra': ['1', ''] },
  Secret: { '/data/extra': ['MQ=='] },
  StorageClass: { '/allowVolumeExpansion': [true, false], '/mountOptions': [[], ['debug']] },
  CSIDriver: { '/spec/requiresRepublish': [true], '/spec/storageCapacity': [true, false] },
  PersistentVolume: { '/spec/persistentVolumeReclaimPolicy': ['Delete'], '/spec/mountOptions': [['ro']] },
  ServiceMonitor: { '/spec/sampleLimit': [0, 9], '/spec/targetLabels': [[], ['team']] },
};

export function choicesFor({ kind }: Any): Choices {
  return { '/metadata/labels/team': ['a', 'b'], ...CHOICES[kind] };
}

export function builtInSubjects(): Any[] {
  const { spec } = deployment(undefined, 'app');
  spec.template.spec = {
    ...spec.template.spec,
    serviceAccountName: 'robot',
    volumes: [{ name: 'scratch', emptyDir: {} }],
  };
  const { selector, template } = spec;
  const ports = [{ name: 'web', port: 80 }];
  const storage = { accessModes: ['ReadWriteOnce'] };
  const jobSpec = job('', 'job', 'app:1').spec;
  const backend = { service: { name: 'web', port: { number: 80 } } };
  const service = (name: string, more: Any) =>
    annotated(object('v1', 'Service', name, { spec: { selector: { app: 'app' }, ports, ...more } }), {
      recreate: 'IfImmutable',
    });
  const rules = [{ apiGroups: [''], resources: ['pods'], verbs: ['list'] }];
  const of = (apiVersion: string, kind: string, content: Any) => object(apiVersion, kind, kind.toLowerCase(), content);
  return [
    ...['Deployment', 'StatefulSet', 'DaemonSet', 'ReplicaSet'].map((kind) =>
      of('apps/v1', kind, { spec: { selector, template } }),
    ),
    of('batch/v1', 'Job', { spec: jobSpec }),
    of('batch/v1', 'CronJob', { spec: { schedule: '0 0 * * *', jobTemplate: { spec: jobSpec } } }),
    of('autoscaling/v2', 'HorizontalPodAutoscaler', {
      spec: { scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'none' }, maxReplicas: 5 },
    }),
    of('policy/v1', 'PodDisruptionBudget', { spec: { selector, maxUnavailable: 1 } }),
    service('plain', {}),
    service('headless', { clusterIP: 'None' }),
    of('networking.k8s.io/v1', 'NetworkPolicy', { spec: { podSelector: {}, ingress: [] } }),
    of('networking.k8s.io/v1', 'Ingress', { spec: { defaultBackend: backend } }),
    of('networking.k8s.io/v1', 'IngressClass', { spec: { controller: 'example.com/ingress' } }),
    of('v1', 'ServiceAccount', { automountServiceAccountToken: false }),
    of('rbac.authorization.k8s.io/v1', 'Role', { rules }),
    clusterRole('role', { rules }),
    binding('any', 'binding', 'view'),
    binding(undefined, 'binding', 'view'),
    configMap(undefined, 'settings', { a: '1', b: '2' }),
    of('v1', 'Secret', { data: { a: 'c2VjcmV0' } }),
    of('storage.k8s.io/v1', 'StorageClass', { provisioner: 'example.com/disk' }),
    of('storage.k8s.io/v1', 'CSIDriver', { spec: { attachRequired: false } }),
    of('v1', 'PersistentVolume', { spec: { ...storage, capacity: { storage: '1Gi' }, hostPath: { path: '/data' } } }),
    of('v1', 'PersistentVolumeClaim', { spec: { ...storage, resources: { requests: { storage: '1Gi' } } } }),
  ];
}

/** The objects of a real application. Its webhooks are pointed at an API group that nothing has, as no pod serves them. */
export function applicationSubjects(release: string): Any[] {
  const root = join(CASES, 'apps', release);
  const files = readdirSync(root, { recursive: true, encoding: 'utf8' }).map((file) => join(root, file));
  const objects = files.filter((file) => statSync(file).isFile()).flatMap((file) => objectsIn(readFileSync(file)));
  for (const rule of objects.flatMap(({ webhooks = [] }) => webhooks).flatMap(({ rules }) => rules))
    rule.apiGroups = ['example.invalid'];
  // The name of each of these kinds is its meaning, so no history can have a copy of its own.
  return objects.filter(({ kind }) => kind !== 'Namespace' && kind !== 'APIService');
}
