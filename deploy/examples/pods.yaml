# Two whole GPUs, of either type.
apiVersion: v1
kind: Pod
metadata:
  name: whole
  annotations:
    fairpack.io/gpu-types: A10, L4
spec:
  schedulerName: fairpack
  containers:
    - name: main
      image: registry.k8s.io/pause:3.10
      resources:
        limits:
          nvidia.com/gpu: 2
---
# One instance of a fixed MIG layout.
apiVersion: v1
kind: Pod
metadata:
  name: mig
spec:
  schedulerName: fairpack
  containers:
    - name: main
      image: registry.k8s.io/pause:3.10
      resources:
        limits:
          nvidia.com/mig-1g.5gb: 1
---
# Part of a card, on a node with HAMi's device plugin.
apiVersion: v1
kind: Pod
metadata:
  name: shared
spec:
  schedulerName: fairpack
  containers:
    - name: main
      image: registry.k8s.io/pause:3.10
      resources:
        limits:
          nvidia.com/gpu: 1
          nvidia.com/gpumem: 4000 # MiB
          nvidia.com/gpucores: 25 # percent
