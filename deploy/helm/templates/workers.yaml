{{- $role := ternary "runs" "all" .Values.repositoryWorker.enabled -}}
{{ include "tidegate.worker" (dict "root" . "component" "worker" "values" .Values.worker "role" $role) }}
{{- if .Values.repositoryWorker.enabled }}
---
{{ include "tidegate.worker" (dict "root" . "component" "repository-worker" "values" .Values.repositoryWorker "role" "repositories") }}
{{- end }}
