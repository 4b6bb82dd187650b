apiVersion: v1
kind: Namespace
metadata:
  name: nodetide
  labels:
    pod-security.kubernetes.io/enforce: restricted
