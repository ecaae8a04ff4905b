# For github.com/kubernetes-sigs/agent-sandbox. In the namespace that holds its router:
#
#   kubectl create secret generic coding-agent --from-file=anthropic=key.txt
#   kubectl apply -f policy.yaml
#   postern manifest --policy policy.yaml <template.yaml | kubectl apply -f -
apiVersion: extensions.agents.x-k8s.io/v1alpha1
kind: SandboxTemplate
metadata:
  name: coding-agent
spec:
  # NetworkPolicies add up, so the controller's own could only widen the one below.
  networkPolicyManagement: Unmanaged
  podTemplate:
    metadata:
      labels: {app: coding-agent}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: runtime
          image: registry.example/coding-agent:1  # yours, serving on port 8888
          ports: [{containerPort: 8888}]
          readinessProbe:
            httpGet: {path: /, port: 8888}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
---
# A reply carries data out, so only the router may call. Egress is left to postern; if you add rules for it, they
# must admit the cluster's DNS and each allowed host, as the worker dials from the pod's address.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: coding-agent
spec:
  podSelector:
    matchLabels: {app: coding-agent}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: sandbox-router}
      ports: [{protocol: TCP, port: 8888}]
