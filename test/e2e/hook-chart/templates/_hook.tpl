{{- /* Takes the root, and then a hook's kind, name, events, weight and delete policy, and for a Job or Pod its image. */}}
{{- define "hook" }}
{{- $kind := index . 1 }}
---
apiVersion: {{ eq $kind "Job" | ternary "batch/v1" "v1" }}
kind: {{ $kind }}
metadata:
  name: {{ index . 2 }}
  annotations:
    helm.sh/hook: {{ index . 3 }}
    helm.sh/hook-weight: {{ index . 4 | quote }}
    {{- with index . 5 }}
    helm.sh/hook-delete-policy: {{ . }}
    {{- end }}
  labels: {version: {{ (first .).Values.version | quote }}}
{{- if eq $kind "Job" }}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: {{ last . | quote }}}]}}}
{{- else if eq $kind "Pod" }}
spec: {restartPolicy: Never, containers: [{name: main, image: {{ last . | quote }}}]}
{{- end }}
{{- end }}
