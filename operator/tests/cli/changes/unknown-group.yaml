# No status describes this group, so nothing is known of its nodes.
apiVersion: nodetide.io/v1alpha1
kind: NodeGroupPolicy
metadata: {name: gpu}
spec:
  aws: {region: us-east-1, autoScalingGroups: [gpu]}
  minSize: 1
