apiVersion: postern.dev/v1alpha1
kind: EgressPolicy
metadata:
  name: one-repository
spec:
  parameters:
    - name: repository
      pattern: '[\w.-]+/[\w.-]+'
  credentials:
    - name: github
      secret: github
      env: GH_TOKEN
  deny:
    - name: repository-settings
      hosts: [api.github.com]
      http:
        - paths: ["/repos/*/*/keys**", "/repos/*/*/hooks**"]
  egress:
    - name: fetch
      hosts: [github.com]
      http:
        - methods: [GET]
          paths: ["/${repository}.git/info/refs"]
        - methods: [POST]
          paths: ["/${repository}.git/git-upload-pack"]
      inject:
        - credential: github
          basic: x-access-token
    - name: api
      hosts: [api.github.com]
      http:
        - methods: [GET, HEAD]
          paths: ["/repos/${repository}", "/repos/${repository}/**"]
      inject:
        - credential: github
          header: authorization
          prefix: "Bearer "
