# The policy keeps the groups of the one that it replaces, so the pending pod gets a node.
apiVersion: nodetide.io/v1alpha1
kind: NodeGroupPolicy
metadata: {name: general}
spec:
  aws: {region: us-east-1, autoScalingGroups: [general]}
  maxSize: 10
  hourlyPrice: "0.2"
