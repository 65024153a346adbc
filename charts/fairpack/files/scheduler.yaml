# Written by `make manifests`.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection:
  qps: 500
  burst: 1000
percentageOfNodesToScore: 100
profiles:
- schedulerName: fairpack
  plugins:
    score:
      disabled:
      - name: NodeResourcesFit
      - name: NodeResourcesBalancedAllocation
      - name: ImageLocality
  pluginConfig:
  - name: NodeResourcesFit
    args:
      ignoredResources:
      - nvidia.com/gpucores
      - nvidia.com/gpumem
      - nvidia.com/gpumem-percentage
      - nvidia.com/priority
extenders:
- urlPrefix: http://127.0.0.1
  filterVerb: filter
  prioritizeVerb: prioritize
  bindVerb: bind
  preemptVerb: preempt
  weight: 1
  nodeCacheCapable: true
  ignorable: false
  httpTimeout: 30s
leaderElection:
  leaderElect: false
