# Amounts are in whole GPUs. A namespace that no tenant lists is a tenant of its own, of weight 1.
apiVersion: fairpack.io/v1alpha1
kind: GPUTenant
metadata:
  name: research
spec:
  namespaces: [research, research-dev]
  weight: 2
  guarantees:
    A100-40GB: 4
---
apiVersion: fairpack.io/v1alpha1
kind: GPUTenant
metadata:
  name: teaching
spec:
  namespaces: [teaching]
  caps:
    A100-40GB: 0
  totalCap: 2
