apiVersion: v2
name: postern
description: Egress control for AI-agent sandboxes, as a CSI driver on every node
type: application
version: 0.1.0
appVersion: 0.1.0
# ValidatingAdmissionPolicy became stable in 1.30.
kubeVersion: ">=1.30.0-0"
