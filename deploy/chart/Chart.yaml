apiVersion: v2
name: ferrule
description: A Kubernetes gateway control plane for Envoy, with verified TLS on every hop
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.31.0-0"
