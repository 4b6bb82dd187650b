# Scales every Auto Scaling group that has both tags. With one group a zone, the zones grow and shrink evenly.
apiVersion: nodetide.io/v1alpha1
kind: NodeGroupPolicy
metadata:
  name: general
spec:
  aws:
    region: us-east-1
    tags:
      k8s.io/cluster-autoscaler/enabled: "" # An empty value matches any.
      k8s.io/cluster-autoscaler/demo: ""
  minSize: 0 # Both bounds apply to each group.
  maxSize: 10
