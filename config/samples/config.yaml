# The cluster-wide settings. Every field is optional: `kubectl explain autoscalerconfig.spec` lists them.
apiVersion: nodetide.io/v1alpha1
kind: AutoscalerConfig
metadata:
  name: default
spec:
  mode: Active # DryRun decides and reports, but touches no cloud and no node.
  limits:
    nodes: 100
  scaleDown:
    unneededTime: 10m
    budgets:
      - nodes: "20%"
