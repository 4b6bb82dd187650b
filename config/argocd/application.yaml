apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: nodetide
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://git.example.com/platform/nodetide.git
    targetRevision: main
    path: charts/nodetide
    helm:
      valuesObject:
        image: {repository: registry.example.com/nodetide}
        aws: {roleArn: "arn:aws:iam::111122223333:role/nodetide"}
        policies:
          general:
            aws: {region: us-east-1, autoScalingGroups: [general-a, general-b]}
            maxSize: 20
  destination:
    server: https://kubernetes.default.svc
    namespace: nodetide
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    syncOptions: [CreateNamespace=true, ServerSideApply=true]
