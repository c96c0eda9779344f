apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "fracta.gateway" . | nindent 4 }}
data:
  fracta.yaml: | {{- include "fracta.settings" . | nindent 4 }}
