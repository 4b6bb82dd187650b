# The nodes are 15 s old, so they are due. The group cannot grow, and their pods fit nowhere else.
apiVersion: nodetide.io/v1alpha1
kind: NodeGroupPolicy
metadata: {name: general}
spec:
  aws: {region: us-east-1, autoScalingGroups: [general]}
  maxSize: 2
  hourlyPrice: "0.2"
  lifecycle: {maxAge: 10s, forceAfter: 48h}
