# The pending pod and one that runs go away, which frees a node.
apiVersion: nodetide.io/v1alpha1
kind: AutoscalerConfig
metadata: {name: default}
spec:
  scaleDown: {unneededTime: 0s, delayAfterAdd: 0s}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      nodeSelector: {pool: general}
      terminationGracePeriodSeconds: 1
      containers: [{name: app, resources: {requests: {cpu: 3, memory: 1Gi}}}]
