# Add this to the `components` of the kustomization that installs Argo CD.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configMapGenerator:
  - name: argocd-cm
    behavior: merge
    files:
      - resource.customizations.health.nodetide.io_AutoscalerConfig=health.lua
      - resource.customizations.health.nodetide.io_NodeGroupPolicy=health.lua
