apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata:
  name: nodetide
  namespace: flux-system
spec:
  url: https://git.example.com/platform/nodetide.git
  ref: {branch: main}
  interval: 10m
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: nodetide
  namespace: flux-system
spec:
  releaseName: nodetide
  targetNamespace: nodetide
  storageNamespace: nodetide
  interval: 10m
  chart:
    spec:
      chart: charts/nodetide
      reconcileStrategy: Revision
      sourceRef: {kind: GitRepository, name: nodetide}
  install: {createNamespace: true}
  upgrade: {crds: CreateReplace}
  values:
    image: {repository: registry.example.com/nodetide}
    azure: {clientId: 00000000-0000-0000-0000-000000000000}
