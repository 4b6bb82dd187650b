# `kubectl get nodes,pods -A -o yaml` on a cluster where nothing is installed.
apiVersion: v1
items:
- apiVersion: v1
  kind: Node
  metadata:
    name: busy
    uid: busy
    creationTimestamp: "2026-01-01T00:00:00Z"
    labels: {eks.amazonaws.com/nodegroup: workers, topology.kubernetes.io/zone: eu-west-1a}
  status:
    allocatable: {cpu: 3920m, memory: 14Gi, pods: "58"}
    conditions: [{type: Ready, status: "True", lastTransitionTime: "2026-01-01T00:01:00Z"}]
- apiVersion: v1
  kind: Node
  metadata:
    name: quiet
    uid: quiet
    creationTimestamp: "2026-01-01T00:00:00Z"
    labels: {eks.amazonaws.com/nodegroup: workers, topology.kubernetes.io/zone: eu-west-1a}
  status:
    allocatable: {cpu: 3920m, memory: 14Gi, pods: "58"}
    conditions: [{type: Ready, status: "True", lastTransitionTime: "2026-01-01T00:01:00Z"}]
- apiVersion: v1
  kind: Node
  metadata:
    name: pinned
    uid: pinned
    creationTimestamp: "2026-01-01T00:00:00Z"
    labels: {eks.amazonaws.com/nodegroup: workers, topology.kubernetes.io/zone: eu-west-1b}
  status:
    allocatable: {cpu: 3920m, memory: 14Gi, pods: "58"}
    conditions: [{type: Ready, status: "True", lastTransitionTime: "2026-01-01T00:01:00Z"}]
- apiVersion: v1
  kind: Node
  metadata:
    name: hand-made
    uid: hand-made
    creationTimestamp: "2026-01-01T00:00:00Z"
    labels: {topology.kubernetes.io/zone: eu-west-1a}
  status:
    allocatable: {cpu: 3920m, memory: 14Gi, pods: "58"}
    conditions: [{type: Ready, status: "True", lastTransitionTime: "2026-01-01T00:01:00Z"}]
- apiVersion: v1
  kind: Pod
  metadata:
    name: api-1
    namespace: shop
    uid: api-1
    creationTimestamp: "2026-02-01T11:59:30Z"
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: api-5d8f, controller: true}]
  spec:
    nodeName: busy
    containers: [{name: app, resources: {requests: {cpu: "3", memory: 1Gi}}}]
  status:
    conditions: [{type: Ready, status: "True"}]
- apiVersion: v1
  kind: Pod
  metadata:
    name: api-2
    namespace: shop
    uid: api-2
    creationTimestamp: "2026-02-01T11:59:30Z"
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: api-5d8f, controller: true}]
  spec:
    nodeName: quiet
    containers: [{name: app, resources: {requests: {cpu: "500m", memory: 1Gi}}}]
  status:
    conditions: [{type: Ready, status: "True"}]
- apiVersion: v1
  kind: Pod
  metadata:
    name: debug
    namespace: shop
    uid: debug
    creationTimestamp: "2026-02-01T11:59:30Z"
  spec:
    nodeName: pinned
    containers: [{name: app, resources: {requests: {cpu: "100m", memory: 1Gi}}}]
  status:
    conditions: [{type: Ready, status: "True"}]
- apiVersion: v1
  kind: Pod
  metadata:
    name: cache-1
    namespace: shop
    uid: cache-1
    creationTimestamp: "2026-02-01T11:59:30Z"
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: cache-5d8f, controller: true}]
  spec:
    nodeName: hand-made
    containers: [{name: app, resources: {requests: {cpu: "3800m", memory: 1Gi}}}]
  status:
    conditions: [{type: Ready, status: "True"}]
- apiVersion: v1
  kind: Pod
  metadata:
    name: batch-1
    namespace: shop
    uid: batch-1
    creationTimestamp: "2026-02-01T11:59:30Z"
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: batch-5d8f, controller: true}]
  spec:
    nodeSelector: {topology.kubernetes.io/zone: eu-west-1b}
    containers: [{name: app, resources: {requests: {cpu: "3900m", memory: 1Gi}}}]
  status:
    conditions: [{type: PodScheduled, status: "False", reason: Unschedulable}]
- apiVersion: v1
  kind: Pod
  metadata:
    name: giant-1
    namespace: shop
    uid: giant-1
    creationTimestamp: "2026-02-01T11:59:30Z"
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: giant-5d8f, controller: true}]
  spec:
    containers: [{name: app, resources: {requests: {cpu: "64", memory: 1Gi}}}]
  status:
    conditions: [{type: PodScheduled, status: "False", reason: Unschedulable}]
kind: List
