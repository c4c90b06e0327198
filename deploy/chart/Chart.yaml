apiVersion: v2
name: berth
description: Runs many Kubernetes reconcilers as sandboxed WebAssembly plugins in one process
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
