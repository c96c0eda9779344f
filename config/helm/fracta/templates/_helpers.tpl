{{- define "fracta.labels" -}}
app.kubernetes.io/name: fracta
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "fracta.gateway" -}}
{{ include "fracta.labels" . }}
app.kubernetes.io/component: gateway
{{- end }}

{{- define "fracta.agent" -}}
{{ include "fracta.labels" . }}
app.kubernetes.io/component: agent
{{- end }}

{{- define "fracta.claim" -}}
{{ .Values.volume.existingClaim | default .Release.Name }}
{{- end }}

{{- define "fracta.containerSecurity" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
{{- end }}

{{- define "fracta.ownSettings" -}}
{{- $service := printf "%s.%s.svc" .Release.Name .Release.Namespace -}}
listen: 0.0.0.0:8080
public_url: {{ if .Values.ingress.host }}https://{{ .Values.ingress.host }}{{ else }}http://{{ $service }}:8080{{ end }}
http:
  allow_plain: true
  hosts: [{{ $service | quote }}]
  trusted_proxies: {{ toJson .Values.trustedProxies }}
stores: {state: "${env:FRACTA_STATE_URL}", graph: "${env:FRACTA_GRAPH_URL}"}
agents:
  launcher: kubernetes
  workspace: directory
  root: /workspace/agents
  kubernetes:
    image: {{ required "Set agentImage to an image built from config/docker/agent.Dockerfile" .Values.agentImage | quote }}
    namespace: {{ .Release.Namespace | quote }}
    claim: {{ include "fracta.claim" . | quote }}
    gateway_url: http://{{ $service }}:8080
    labels: {{- include "fracta.labels" . | nindent 6 }}
    pod: {imagePullSecrets: {{ toJson .Values.imagePullSecrets }}}
{{- end }}

{{- define "fracta.settings" -}}
{{ mustMergeOverwrite (include "fracta.ownSettings" . | fromYaml) .Values.settings | toYaml }}
{{- end }}
