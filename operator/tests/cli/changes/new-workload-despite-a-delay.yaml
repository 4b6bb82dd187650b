# Pods that do not exist yet get their nodes whatever the delay, and one of them uses the spare node.
apiVersion: nodetide.io/v1alpha1
kind: AutoscalerConfig
metadata: {name: default}
spec:
  mode: DryRun
  scaleUp: {newPodDelay: 1h}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: reports, namespace: shop}
spec:
  replicas: 3
  selector: {matchLabels: {app: reports}}
  template:
    metadata: {labels: {app: reports}}
    spec:
      containers: [{name: app, resources: {requests: {cpu: 2500m, memory: 2Gi}}}]
