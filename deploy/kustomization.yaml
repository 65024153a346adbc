# kubectl apply --kustomize deploy
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [namespace.yaml, fairpack.yaml]
images:
  - name: localhost/fairpack
    newName: localhost/fairpack # Where you pushed the image.
  - name: registry.k8s.io/kube-scheduler
    newTag: v1.34.3 # Your cluster's version.
