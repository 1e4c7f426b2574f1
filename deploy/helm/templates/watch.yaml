{{- if .Values.watch.enabled -}}
{{ include "tidegate.deployment" (dict "root" . "component" "watch" "values" .Values.watch "args" (list "watch") "alone" true) }}
{{- end }}
