apiVersion: v1
kind: ConfigMap
metadata:
  name: fairpack
  namespace: {{ .Release.Namespace }}
  labels: {{- include "fairpack.labels" . | nindent 4 }}
data:
  settings.yaml: | {{- include "fairpack.settings" . | nindent 4 }}
  {{- if .Values.kubeScheduler.enabled }}
  scheduler.yaml: | {{- include "fairpack.schedulerConfig" . | nindent 4 }}
  {{- end }}
