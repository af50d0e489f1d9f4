/** The demo's files, by their paths. */
export const FILES: Readonly<Record<string, string>> = {
  'bundle.yaml': `apiVersion: kubeferry.dev/v1alpha1
kind: Bundle
metadata:
  name: shop
spec:
  targets:
    clusterSelector: {}
    namespace: shop
  overrides:
    - clusterSelector: {matchLabels: {env: prod}}
      target: {kind: Deployment, name: storefront}
      patch: {spec: {replicas: 4}}
  policy:
    recreate: IfImmutable
  rollout:
    stages:
      - name: staging
        clusterSelector: {matchLabels: {env: staging}}
`,
  'shop/access.yaml': `apiVersion: v1
kind: Namespace
metadata:
  name: shop
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: storefront
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: settings-reader
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [settings]
    verbs: [get, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: storefront
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}
subjects:
  - {kind: ServiceAccount, name: storefront, namespace: shop}
`,
  'shop/storefront.yaml': `apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
data:
  ASSET_HOST: "assets.{{ferry cluster.labels.region }}.example.com"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: storefront
spec:
  replicas: 1
  selector:
    matchLabels: {app: storefront}
  template:
    metadata:
      labels: {app: storefront}
    spec:
      serviceAccountName: storefront
      containers:
        - name: web
          image: registry.example.com/storefront:1.4.0
          envFrom:
            - configMapRef: {name: settings}
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /healthz, port: http}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: storefront
spec:
  selector: {app: storefront}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: storefront
spec:
  podSelector:
    matchLabels: {app: storefront}
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: ingress}
`,
  'cache/Chart.yaml': `apiVersion: v2
name: cache
version: 1.0.0
`,
  'cache/templates/settings.yaml': `{{- $kept := lookup "v1" "Secret" .Release.Namespace .Release.Name }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
data:
  password: {{ dig "data" "password" (randAlphaNum 24 | b64enc) $kept }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  maxmemory: {{ .Values.memory }}mb
`,
  'cache-values.yaml': `memory: "{{ferry cluster.labels.env == 'prod' ? 2048 : 256 }}"
`,
  'shop/banner.yaml': `apiVersion: v1
kind: ConfigMap
metadata:
  name: banner
data:
  text: Free delivery until Sunday
`,
};
