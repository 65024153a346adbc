# Helm values for extending the default scheduler, whose side is in kube-scheduler.yaml.
kubeScheduler:
  enabled: false
service:
  # Any free address in the cluster's Service range. Change it in both files.
  clusterIP: 10.96.0.77
