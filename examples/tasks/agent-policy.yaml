# The one destination of an agent: a model, with the preamble, and a key that it never sees.
apiVersion: postern.dev/v1alpha1
kind: EgressPolicy
metadata: {name: agent}
spec:
  credentials:
    - {name: model, secret: anthropic, env: ANTHROPIC_API_KEY}
  egress:
    - name: model
      hosts: [api.anthropic.com]
      http: [{methods: [POST], paths: [/v1/messages, /v1/messages/count_tokens]}]
      inject: [{credential: model, header: x-api-key}]
      llm: {preamble: true, models: ["claude-*"]}
