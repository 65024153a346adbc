{{- if .Values.admissionPolicy.enabled }}
{{- $scheduler := (include "fairpack.settings" . | fromYaml).scheduler_name -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: fairpack
  labels: {{- include "fairpack.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules: {{- include "fairpack.newPods" . | nindent 6 }}
    {{- include "fairpack.namespaceSelector" . | nindent 4 }}
  matchConditions:
    {{- include "fairpack.asksForGpus" . | nindent 4 }}
    # A static pod runs in any case. Without its mirror, its GPUs would not be counted.
    - name: not-from-a-kubelet
      expression: "!('system:nodes' in request.userInfo.groups)"
  validations:
    - expression: {{ printf "object.spec.schedulerName == %s" (toJson $scheduler) | quote }}
      message: {{ printf "a pod that asks for GPUs must set spec.schedulerName to %s" $scheduler | quote }}
    - expression: object.spec.?nodeName.orValue('') == ''
      message: a pod that asks for GPUs must not set spec.nodeName; use a nodeSelector
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: fairpack
  labels: {{- include "fairpack.labels" . | nindent 4 }}
spec:
  policyName: fairpack
  validationActions: {{ toJson .Values.admissionPolicy.actions }}
{{- end }}
