# The operator, without a config or a policy: kubectl cannot apply a resource together with its CRD. See samples/.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../crds
  - namespace.yaml
  - operator.yaml
