# A model, and a package registry that can be read but not published to.
apiVersion: postern.dev/v1alpha1
kind: EgressPolicy
metadata: {name: remediation}
spec:
  parameters:
    - {name: registry, default: packages.example}
  credentials:
    - {name: model, secret: anthropic, env: ANTHROPIC_API_KEY}
  egress:
    - name: model
      hosts: [api.anthropic.com]
      http: [{methods: [POST], paths: [/v1/messages, /v1/messages/count_tokens]}]
      inject: [{credential: model, header: x-api-key}]
      llm: {preamble: true, models: ["claude-*"]}
    - name: packages
      hosts: ["${registry}"]
      http: [{methods: [GET, HEAD]}]
      maxUpload: 4Mi
