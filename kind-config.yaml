# `make kind`. Each label names one of the chart's pools of fake GPUs.
apiVersion: kind.x-k8s.io/v1alpha4
kind: Cluster
name: fairpack
nodes:
  - role: control-plane
  - role: worker
    labels: {fairpack.io/fake-gpus: whole}
  - role: worker
    labels: {fairpack.io/fake-gpus: whole}
  - role: worker
    labels: {fairpack.io/fake-gpus: mig}
  - role: worker
    labels: {fairpack.io/fake-gpus: shared}
