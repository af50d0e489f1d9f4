// Paths are relative to the control plane's private directory, in which every program runs.

export const FILES = {
  certificate: 'apiserver.crt',
  key: 'apiserver.key',
  serviceAccountKey: 'service-accounts.key',
  tokens: 'tokens.csv',
  kubeconfig: 'kubeconfig',
  /** etcd asks for no credentials, so it listens on a socket file, which it wants named like a host and port. */
  etcdSocket: 'etcd:0',
};

/** Workload controllers run only on request: there is no kubelet, and they would overwrite the status that tests write. */
const CONTROLLERS = [
  'garbage-collector-controller',
  'namespace-controller',
  'clusterrole-aggregation-controller',
  'persistentvolumeclaim-protection-controller',
  'persistentvolume-protection-controller',
  'serviceaccount-controller',
  'serviceaccount-token-controller',
  'resourcequota-controller',
];

const WORKLOAD_CONTROLLERS = ['deployment-controller', 'replicaset-controller', 'horizontal-pod-autoscaler-controller'];

export const ETCD_FLAGS = [
  '--data-dir=etcd',
  '--unsafe-no-fsync',
  `--listen-client-urls=unix://${FILES.etcdSocket}`,
  `--advertise-client-urls=unix://${FILES.etcdSocket}`,
  '--listen-peer-urls=unix://peer:0',
  '--initial-advertise-peer-urls=unix://peer:0',
  '--initial-cluster=default=unix://peer:0',
  // A lone member still waits out an election before it serves.
  '--heartbeat-interval=20',
  '--election-timeout=100',
];

export function apiServerFlags(port: number): string[] {
  return [
    `--etcd-servers=unix://${FILES.etcdSocket}`,
    '--bind-address=127.0.0.1',
    '--advertise-address=127.0.0.1',
    `--secure-port=${port}`,
    '--endpoint-reconciler-type=none',
    '--cert-dir=.',
    `--token-auth-file=${FILES.tokens}`,
    '--authorization-mode=RBAC',
    '--service-account-issuer=https://kubernetes.default.svc',
    `--service-account-key-file=${FILES.serviceAccountKey}`,
    `--service-account-signing-key-file=${FILES.serviceAccountKey}`,
    '--service-cluster-ip-range=10.0.0.0/16',
    // A call to a webhook or aggregated API then fails for want of endpoints. Otherwise it would dial the Service's
    // cluster IP, which here is an address on the user's own network.
    '--enable-aggregator-routing',
    '--allow-privileged',
    '--profiling=false',
  ];
}

export function controllerManagerFlags(hasWorkloads: boolean): string[] {
  return [
    `--kubeconfig=${FILES.kubeconfig}`,
    `--controllers=${[...CONTROLLERS, ...(hasWorkloads ? WORKLOAD_CONTROLLERS : [])].join(',')}`,
    `--service-account-private-key-file=${FILES.serviceAccountKey}`,
    `--root-ca-file=${FILES.certificate}`,
    '--secure-port=0',
    '--leader-elect=false',
    '--kube-api-qps=500',
    '--kube-api-burst=1000',
    '--horizontal-pod-autoscaler-sync-period=1s',
  ];
}
