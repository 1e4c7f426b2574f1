{{- include "tidegate.check" . -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "tidegate.name" . }}
  labels: {{- include "tidegate.labels" . | nindent 4 }}
data:
  tidegate.toml: | {{- include "tidegate.config" . | nindent 4 }}
