{{- if .Values.admission.enabled }}
# In every namespace: the kubelet never calls the driver of a volume that no container mounts.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: postern-volumes
  labels: {{- include "postern.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  validations:
    - expression: >-
        object.spec.?volumes.orValue([]).all(v, !has(v.csi) || v.csi.driver != 'postern.dev' ||
        (object.spec.containers + object.spec.?initContainers.orValue([])).exists(c,
        c.?volumeMounts.orValue([]).exists(m, m.name == v.name)))
      message: a container must mount the postern volume, or the pod would start unprotected
---
{{ include "postern.binding" (dict "name" "postern-volumes" "chart" .) }}
---
# This annotation picks another runtime when the pod starts, which may be after the agent has admitted it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: postern-annotations
  labels: {{- include "postern.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods, pods/status], operations: [UPDATE]}
  validations:
    - expression: >-
        object.metadata.?annotations[?'io.kubernetes.cri.untrusted-workload'].orValue('') != 'true' ||
        oldObject.metadata.?annotations[?'io.kubernetes.cri.untrusted-workload'].orValue('') == 'true' ||
        object.spec.?volumes.orValue([]).all(v, !has(v.csi) || v.csi.driver != 'postern.dev')
      message: a sandbox cannot be annotated into another runtime
---
{{ include "postern.binding" (dict "name" "postern-annotations" "chart" .) }}
{{- end }}
