{{- $settings := include "fairpack.settings" . | fromYaml -}}
apiVersion: v1
kind: Service
metadata:
  name: fairpack
  namespace: {{ .Release.Namespace }}
  labels: {{- include "fairpack.selector" . | nindent 4 }}
spec:
  {{- with .Values.service.clusterIP }}
  clusterIP: {{ quote . }}
  {{- end }}
  selector: {{- include "fairpack.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: {{ $settings.metrics_port }}, targetPort: metrics}
    {{- if not .Values.kubeScheduler.enabled }}
    - {name: verbs, port: {{ $settings.port }}, targetPort: verbs}
    {{- end }}
    {{- if .Values.webhook.enabled }}
    - {name: webhook, port: {{ $settings.webhook.port }}, targetPort: webhook}
    {{- end }}
