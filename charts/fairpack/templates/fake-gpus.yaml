{{- if .Values.fakeGpus.enabled -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: fairpack-fake-gpus
  namespace: {{ .Release.Namespace }}
  labels: {{- include "fairpack.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fairpack-fake-gpus
  labels: {{- include "fairpack.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, patch]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fairpack-fake-gpus
  labels: {{- include "fairpack.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: fairpack-fake-gpus}
subjects:
  - {kind: ServiceAccount, name: fairpack-fake-gpus, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: fairpack-fake-gpus
  namespace: {{ .Release.Namespace }}
  labels: {{- include "fairpack.labels" . | nindent 4 }}
data:
  {{- range $pool, $gpus := .Values.fakeGpus.pools }}
  {{ $pool }}.yaml: | {{- toYaml $gpus | nindent 4 }}
  {{- end }}
{{- range $pool, $_ := .Values.fakeGpus.pools }}
{{- $selector := dict "app.kubernetes.io/name" "fairpack" "app.kubernetes.io/component" (print "fake-gpus-" $pool) }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: fairpack-fake-gpus-{{ $pool }}
  namespace: {{ $.Release.Namespace }}
  labels: {{- include "fairpack.labels" $ | nindent 4 }}
spec:
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- toYaml $selector | nindent 8 }}
    spec:
      serviceAccountName: fairpack-fake-gpus
      enableServiceLinks: false
      nodeSelector:
        fairpack.io/fake-gpus: {{ quote $pool }}
      tolerations:
        - {operator: Exists, effect: NoSchedule}
      {{- with $.Values.imagePullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      securityContext:
        runAsUser: 0
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: fake-gpus
          {{- include "fairpack.image" $ | nindent 10 }}
          command: [fairpack, fake-gpus, /etc/fairpack/{{ $pool }}.yaml]
          env:
            - name: FAIRPACK_NODE
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          resources:
            requests: {cpu: 10m, memory: 128Mi}
            limits: {memory: 512Mi}
          {{- include "fairpack.containerSecurity" $ | nindent 10 }}
          volumeMounts:
            - {name: config, mountPath: /etc/fairpack, readOnly: true}
            - {name: plugins, mountPath: /var/lib/kubelet/device-plugins}
      volumes:
        - {name: config, configMap: {name: fairpack-fake-gpus}}
        - {name: plugins, hostPath: {path: /var/lib/kubelet/device-plugins, type: Directory}}
{{- end }}
{{- end }}
