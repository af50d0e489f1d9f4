apiVersion: v1
kind: ConfigMap
metadata: {name: app}
data: {version: {{ .Values.version | quote }}}
---
apiVersion: v1
kind: LimitRange
metadata: {name: app}
spec: {limits: [{type: Container, default: {cpu: 1000m}}]}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: app}
{{- $always := "pre-install,pre-upgrade,pre-rollback" }}
{{ include "hook" (list . "ServiceAccount" "app" "pre-install" -20 "hook-succeeded") }}
{{ include "hook" (list . "Secret" "password" "pre-install" -10 "") }}
{{ include "hook" (list . "Job" "migrate" "pre-install,pre-upgrade" 10 "before-hook-creation,hook-failed" .Values.migration) }}
{{ include "hook" (list . "ConfigMap" "migrate" $always 10 "hook-succeeded") }}
{{ include "hook" (list . "ServiceAccount" "migrate" $always 10 "before-hook-creation,hook-succeeded") }}
{{ include "hook" (list . "Pod" "check" $always 9 "" "app:1") }}
{{ include "hook" (list . "Secret" "another" "pre-upgrade,post-upgrade" 10 "") }}
{{ include "hook" (list . "Job" "seed" "post-install" 0 "hook-succeeded" "app:1") }}
{{ include "hook" (list . "Job" (print "announce-" .Values.version) "post-install,post-upgrade" -1 "" "app:1") }}
{{ include "hook" (list . "Job" "restore" "post-rollback" 0 "" "app:1") }}
{{ include "hook" (list . "Job" "farewell" "pre-delete,post-delete" 0 "" "app:1") }}
{{ include "hook" (list . "Pod" (print "test-" (randAlpha 5 | lower)) "test" 0 "" "app:1") }}
