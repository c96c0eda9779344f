{{- with .Values.ingress }}
{{- if .host }}
{{- if and $.Values.networkPolicy.enabled (not $.Values.networkPolicy.clients) }}
{{- fail "The network policy would shut the Ingress out. Name its controller in networkPolicy.clients" }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ $.Release.Name }}
  labels: {{- include "fracta.gateway" $ | nindent 4 }}
  annotations: {{ toJson .annotations }}
spec:
  {{- with .className }}
  ingressClassName: {{ . | quote }}
  {{- end }}
  tls:
    - hosts: [{{ .host | quote }}]
      secretName: {{ required "Tokens need TLS. Set ingress.tlsSecret" .tlsSecret | quote }}
  rules:
    - host: {{ .host | quote }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: {{ $.Release.Name }}, port: {name: http}}
{{- end }}
{{- end }}
