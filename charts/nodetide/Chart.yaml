apiVersion: v2
name: nodetide
description: A Kubernetes node autoscaler for AWS Auto Scaling groups and Azure scale sets
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
