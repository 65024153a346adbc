{{- /* One file, because the webhook needs the authority that is made here. */ -}}
{{- $settings := include "fairpack.settings" . | fromYaml -}}
{{- $authority := .Values.tls.caBundle | b64enc -}}
{{- if and (include "fairpack.needsTls" .) (not .Values.tls.existingSecret) }}
{{- $host := printf "fairpack.%s.svc" .Release.Namespace }}
{{- $secrets := dict "fairpack-tls" $host }}
{{- if not .Values.kubeScheduler.enabled }}
{{- $_ := set $secrets "fairpack-client-tls" "kube-scheduler" }}
{{- end }}
{{- $addresses := compact (list .Values.service.clusterIP) }}
{{- $issuedFor := printf "%v %v" (keys $secrets | sortAlpha) $addresses }}
{{- /* An upgrade keeps the certificates, unless they no longer cover what is needed. */}}
{{- $keep := true }}
{{- range $name, $_ := $secrets }}
{{- $found := lookup "v1" "Secret" $.Release.Namespace $name }}
{{- $keep = and $keep (eq $issuedFor (dig "metadata" "annotations" "fairpack.io/issued-for" "" $found)) }}
{{- end }}
{{- $ca := dict }}
{{- if not $keep }}
{{- $ca = genCA "fairpack" 3650 }}
{{- end }}
{{- range $name, $subject := $secrets }}
{{- $data := dict }}
{{- if $keep }}
{{- $data = (lookup "v1" "Secret" $.Release.Namespace $name).data }}
{{- else }}
{{- $serves := eq $subject $host }}
{{- $issued := genSignedCert $subject (ternary $addresses list $serves) (list $subject) 3650 $ca }}
{{- $data = dict "tls.crt" (b64enc $issued.Cert) "tls.key" (b64enc $issued.Key) "ca.crt" (b64enc $ca.Cert) }}
{{- end }}
{{- $authority = get $data "ca.crt" }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace }}
  labels: {{- include "fairpack.labels" $ | nindent 4 }}
  annotations:
    fairpack.io/issued-for: {{ quote $issuedFor }}
type: kubernetes.io/tls
data: {{- toYaml $data | nindent 2 }}
{{- end }}
{{- end }}
{{- if .Values.webhook.enabled }}
{{- if not (or $authority .Values.webhook.annotations) }}
{{- fail "with tls.existingSecret, the webhook needs tls.caBundle or an injector in webhook.annotations" }}
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: fairpack
  labels: {{- include "fairpack.labels" . | nindent 4 }}
  {{- with .Values.webhook.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
webhooks:
  - name: pods.fairpack.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    reinvocationPolicy: IfNeeded
    timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
    clientConfig:
      service: {name: fairpack, namespace: {{ quote .Release.Namespace }}, path: /mutate, port: {{ $settings.webhook.port }}}
      {{- with $authority }}
      caBundle: {{ . }}
      {{- end }}
    rules: {{- include "fairpack.newPods" . | nindent 6 }}
    {{- include "fairpack.namespaceSelector" . | nindent 4 }}
    matchConditions: {{- include "fairpack.asksForGpus" . | nindent 6 }}
{{- end }}
