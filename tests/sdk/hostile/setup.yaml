apiVersion: postern.dev/v1alpha1
kind: EgressPolicy
metadata: {name: hostile-setup}
spec:
  credentials: [{name: git, secret: git, env: GIT_TOKEN}]
  egress:
    - {hosts: [git.test], git: {fetch: [acme/app]}, inject: [{credential: git, basic: git}]}
