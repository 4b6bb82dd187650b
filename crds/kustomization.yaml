apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - manifests/autoscalerconfigs.nodetide.io.yaml
  - manifests/nodegrouppolicies.nodetide.io.yaml
