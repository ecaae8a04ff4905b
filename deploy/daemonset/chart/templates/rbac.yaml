apiVersion: v1
kind: ServiceAccount
metadata:
  name: postern
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "postern.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: postern
  labels: {{- include "postern.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [pods, namespaces], verbs: [list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get]}
  # For the cluster's own ranges. Services are read only where there are no ServiceCIDRs.
  - {apiGroups: [""], resources: [nodes, services], verbs: [list, watch]}
  - {apiGroups: [networking.k8s.io], resources: [servicecidrs], verbs: [list, watch]}
  - {apiGroups: [postern.dev], resources: [egresspolicies], verbs: [list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: postern
  labels: {{- include "postern.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: postern}
subjects:
  - {kind: ServiceAccount, name: postern, namespace: {{ .Release.Namespace | quote }}}
---
# A stopping agent looks for its DaemonSet, to tell an uninstall from an update.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: postern
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "postern.labels" . | nindent 4 }}
rules:
  - {apiGroups: [apps], resources: [daemonsets], resourceNames: [postern], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: postern
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "postern.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: postern}
subjects:
  - {kind: ServiceAccount, name: postern, namespace: {{ .Release.Namespace | quote }}}
