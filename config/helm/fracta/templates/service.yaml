apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "fracta.gateway" . | nindent 4 }}
spec:
  selector: {{- include "fracta.gateway" . | nindent 4 }}
  # An agent's pod stays with one replica, which holds its session.
  sessionAffinity: ClientIP
  ports:
    - {name: http, port: 8080, targetPort: http}
