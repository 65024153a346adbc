apiVersion: v1
kind: Namespace
metadata:
  name: fairpack
  labels:
    pod-security.kubernetes.io/enforce: restricted
