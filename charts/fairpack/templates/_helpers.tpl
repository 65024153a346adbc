{{/*
Names are fixed, so that a second release fails to install: two would give out the same GPUs.
*/}}
{{- define "fairpack.labels" -}}
app.kubernetes.io/name: fairpack
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- define "fairpack.selector" -}}
app.kubernetes.io/name: fairpack
app.kubernetes.io/component: scheduler
{{- end }}

{{- define "fairpack.image" -}}
{{- if contains ":" (base .Values.image.repository) -}}
  {{- fail "image.repository has a tag; give that as image.tag" -}}
{{- end -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{- define "fairpack.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "fairpack.needsTls" -}}
{{ if or .Values.webhook.enabled (not .Values.kubeScheduler.enabled) }}true{{ end }}
{{- end }}

{{/* The file of `fairpack serve`. The other templates take ports and names from it. */}}
{{- define "fairpack.settings" -}}
{{- if hasKey .Values.settings "election" -}}
  {{- fail "settings.election follows from kubeScheduler.enabled; remove it" -}}
{{- end -}}
{{- $settings := dict "port" 8888 "metrics_host" "0.0.0.0" "metrics_port" 9090 -}}
{{- $_ := set $settings "lease" (printf "%s/fairpack" .Release.Namespace) -}}
{{- $_ = set $settings "quotas" (dict "history_config_map" (printf "%s/fairpack-history" .Release.Namespace)) -}}
{{- if .Values.kubeScheduler.enabled -}}
  {{- $settings = merge $settings (dict "scheduler_name" "fairpack" "election" "sidecar") -}}
{{- else -}}
  {{- $settings = merge $settings (dict "scheduler_name" "default-scheduler" "election" "lease" "host" "0.0.0.0" "tls_dir" "/etc/fairpack-tls") -}}
{{- end -}}
{{- if .Values.webhook.enabled -}}
  {{- $_ = set $settings "webhook" (dict "tls_dir" "/etc/fairpack-tls" "host" "0.0.0.0" "port" 8443 "route" true) -}}
{{- else if or .Values.settings.webhook (dig "quotas" "gates" false .Values.settings) -}}
  {{- fail "settings.webhook and settings.quotas.gates need webhook.enabled=true" -}}
{{- end -}}
{{- $settings = mergeOverwrite $settings (deepCopy .Values.settings) -}}
{{- range compact (list $settings.lease $settings.quotas.history_config_map) -}}
  {{- if ne (dir .) $.Release.Namespace -}}
    {{- fail (printf "%s: write %s/NAME, since the chart grants rights in that namespace only" . $.Release.Namespace) -}}
  {{- end -}}
{{- end -}}
{{- toYaml $settings -}}
{{- end }}

{{- define "fairpack.schedulerConfig" -}}
{{- $settings := include "fairpack.settings" . | fromYaml -}}
{{- $config := .Files.Get "files/scheduler.yaml" | fromYaml -}}
{{- $lease := splitList "/" $settings.lease -}}
{{- $_ := set (first $config.profiles) "schedulerName" $settings.scheduler_name -}}
{{- $_ = set (first $config.extenders) "urlPrefix" (printf "http://127.0.0.1:%v" $settings.port) -}}
{{- $_ = set $config "leaderElection" (dict "leaderElect" true "resourceNamespace" (first $lease) "resourceName" (last $lease)) -}}
{{- toYaml $config -}}
{{- end }}

{{/* Which pods the webhook and the admission policy see. */}}
{{- define "fairpack.namespaceSelector" -}}
namespaceSelector:
  matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values: {{ append .Values.exemptNamespaces .Release.Namespace | uniq | toJson }}
{{- end }}

{{- define "fairpack.newPods" -}}
- {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods], scope: Namespaced}
{{- end }}

{{- define "fairpack.asksForGpus" -}}
- name: asks-for-gpus
  expression: |-
    object.metadata.?annotations[?'alibabacloud.com/gpu-count'].orValue('0') != '0' ||
    (object.spec.containers + object.spec.?initContainers.orValue([])).exists(c,
      c.?resources.?limits.orValue({}).exists(name,
        name.matches(r'^(nvidia\.com/(gpu(\.shared|mem|mem-percentage|cores)?|mig-.+)|amd\.com/(gpu|[sdtqc]px_nps\d))$') &&
        c.resources.limits[name] != '0'))
{{- end }}
