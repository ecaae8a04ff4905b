# Codex calls OpenAI's API with a key that it never sees. docs/clients.md has the other ways to log in.
#
#   sudo postern run --policy examples/codex.yaml --secret openai=file:key.txt -- codex exec "Fix the tests"
apiVersion: postern.dev/v1alpha1
kind: EgressPolicy
metadata:
  name: codex
spec:
  credentials:
    - name: model
      secret: openai
      env: CODEX_API_KEY
  egress:
    - name: responses
      hosts: [api.openai.com]
      http:
        - methods: [POST]
          paths: [/v1/responses, /v1/responses/compact]
        - methods: [GET]  # it tries a WebSocket first
          paths: [/v1/responses]
      upgrade: [websocket]
      inject:
        - credential: model
          header: authorization
          prefix: "Bearer "
