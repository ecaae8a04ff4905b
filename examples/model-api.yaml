# An agent may call one model API with a key that it never sees, and reach nothing else.
#
#   sudo postern run --policy examples/model-api.yaml --secret anthropic=file:$HOME/key.txt -- COMMAND
apiVersion: postern.dev/v1alpha1
kind: EgressPolicy
metadata:
  name: model-api
spec:
  credentials:
    - name: model
      secret: anthropic
      env: ANTHROPIC_API_KEY  # the sandbox finds a placeholder here
  egress:
    - name: messages
      hosts: [api.anthropic.com]
      http:
        - methods: [POST]
          paths: [/v1/messages, /v1/messages/count_tokens]
        - methods: [GET]
          paths: [/v1/models, "/v1/models/*"]
      inject:
        - credential: model
          header: x-api-key
      llm: {}  # the model guard: without it, the sandbox could have the provider fetch any URL
