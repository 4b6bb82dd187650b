# Policies kept in your own repository. With `wait`, this is ready once each policy's spec is in force.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: node-groups
  namespace: flux-system
spec:
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./node-groups
  interval: 10m
  retryInterval: 30s # The first try may come before the CRDs.
  prune: true
  wait: true
