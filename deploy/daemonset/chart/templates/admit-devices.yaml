{{- /* CEL for whether the variable `name` is in this list of names, and of prefixes with a star. */}}
{{- define "postern.listed" -}}
(false
{{- range . }} || {{ if hasSuffix "*" . }}name.startsWith({{ trimSuffix "*" . | toJson }}){{ else }}name == {{ toJson . }}{{ end }}
{{- end }})
{{- end }}

{{- if .Values.admission.enabled }}
{{- /* The agent has the same defaults and rules. */}}
{{- $node := .Values.settings.kubernetes }}
{{- $resources := dig "deviceResources"
  (list "nvidia.com/gpu" "nvidia.com/gpu.shared" "nvidia.com/mig-*" "amd.com/gpu" "gpu.intel.com/*") $node }}
{{- $classes := dig "deviceClasses" (list "gpu.nvidia.com" "mig.nvidia.com" "gpu.amd.com" "gpu.intel.com") $node }}
{{- $classResource := "deviceclass.resource.kubernetes.io/" }}
# A network device, such as EFA, RDMA or SR-IOV, goes round the socket hooks.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: postern-devices
  labels: {{- include "postern.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      # An ephemeral container can have no resources, and a resize changes only CPU and memory.
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  variables:
    - name: owners
      expression: dyn(object.spec.containers) + dyn(object.spec.?initContainers.orValue([])) + [dyn(object.spec)]
    # A list of names for each set of requests, and for each set of limits.
    - name: asked
      expression: >-
        (variables.owners.map(o, o.?resources.requests.orValue({})) +
        variables.owners.map(o, o.?resources.limits.orValue({})))
        .map(amounts, amounts.filter(name, amounts[name] != '0'))
    - name: resources
      expression: >-
        variables.asked.map(names, names.filter(name,
        name.contains('/') && !name.startsWith('{{ $classResource }}') && !{{ include "postern.listed" $resources }}))
        .filter(names, names.size() > 0)
    - name: classes
      expression: >-
        variables.asked.map(names, names.filter(name, name.startsWith('{{ $classResource }}'))
        .map(name, name.substring({{ len $classResource }})).filter(name, !{{ include "postern.listed" $classes }}))
        .filter(names, names.size() > 0)
  validations:
    - expression: variables.resources.size() == 0
      messageExpression: >-
        'the resource ' + string(variables.resources[0][0]) + " is not in postern's setting deviceResources"
    - expression: variables.classes.size() == 0
      messageExpression: >-
        'the device class ' + string(variables.classes[0][0]) + " is not in postern's setting deviceClasses"
    - expression: dyn(object.spec).?resourceClaims.orValue([]).size() <= 32
      message: a sandbox cannot have more than 32 resource claims
---
{{ include "postern.binding" (dict "name" "postern-devices" "chart" . "labelled" true) }}
---
# A pod only names its claims, so they are judged as they are made. Their specs cannot change.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: postern-claims
  labels: {{- include "postern.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [resource.k8s.io]
        apiVersions: ["*"]
        resources: [resourceclaims, resourceclaimtemplates]
        operations: [CREATE]
  variables:
    - name: claim
      expression: dyn(object.spec).?spec.orValue(object.spec)
    # In v1beta1 the request itself names the class.
    - name: classes
      expression: >-
        variables.claim.?devices.requests.orValue([]).map(r, r.?firstAvailable.orValue([r.?exactly.orValue(r)])
        .map(choice, choice.?deviceClassName.orValue('')).filter(name, !{{ include "postern.listed" $classes }}))
        .filter(names, names.size() > 0)
  validations:
    - expression: variables.classes.size() == 0
      messageExpression: >-
        'the device class ' + string(variables.classes[0][0]) + " is not in postern's setting deviceClasses"
---
{{ include "postern.binding" (dict "name" "postern-claims" "chart" . "labelled" true) }}
{{- end }}
