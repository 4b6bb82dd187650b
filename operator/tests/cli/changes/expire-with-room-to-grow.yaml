# The nodes are 15 s old, so they are due. The budget lets one go at a time, and its pod needs a new node.
apiVersion: nodetide.io/v1alpha1
kind: NodeGroupPolicy
metadata: {name: general}
spec:
  aws: {region: us-east-1, autoScalingGroups: [general]}
  maxSize: 10
  hourlyPrice: "0.2"
  lifecycle: {maxAge: 10s}
