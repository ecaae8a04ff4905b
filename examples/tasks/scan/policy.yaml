apiVersion: postern.dev/v1alpha1
kind: EgressPolicy
metadata: {name: scan}
spec: {}
