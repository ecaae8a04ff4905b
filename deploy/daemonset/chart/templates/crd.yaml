{{- $spec := .Files.Get "policy-schema.yaml" | fromYaml }}
{{- $_ := include "postern.keepEverything" $spec }}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: egresspolicies.postern.dev
  labels: {{- include "postern.labels" . | nindent 4 }}
  annotations:
    # Deleting it would delete every policy.
    helm.sh/resource-policy: keep
spec:
  group: postern.dev
  scope: Namespaced
  names: {kind: EgressPolicy, listKind: EgressPolicyList, plural: egresspolicies, singular: egresspolicy}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          description: All that a sandbox may reach. An empty spec denies everything.
          x-kubernetes-preserve-unknown-fields: true
          properties:
            spec: {{- toYaml $spec | nindent 14 }}
