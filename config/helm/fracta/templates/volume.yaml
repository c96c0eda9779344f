{{- if not .Values.volume.existingClaim }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "fracta.labels" . | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep  # It holds the audit log and agents' work.
spec:
  accessModes: [ReadWriteMany]
  {{- with .Values.volume.storageClass }}
  storageClassName: {{ . | quote }}
  {{- end }}
  resources:
    requests: {storage: {{ .Values.volume.size | quote }}}
{{- end }}
