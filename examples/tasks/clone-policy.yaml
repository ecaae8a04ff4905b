# In force only while a private repository is cloned.
apiVersion: postern.dev/v1alpha1
kind: EgressPolicy
metadata: {name: clone}
spec:
  parameters:
    - {name: repository, pattern: '[\w.-]+/[\w.-]+'}
  credentials:
    - {name: repository, secret: github}
  egress:
    - name: clone
      hosts: [github.com]
      git: {fetch: ["${repository}"]}
      inject: [{credential: repository, basic: x-access-token}]
