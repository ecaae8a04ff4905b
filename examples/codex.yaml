# Codex calls OpenAI's API with a key that it never sees. docs/clients.md has the other ways to log in.
#
#   sudo postern run --policy examples/codex.yaml --secret openai=file:$HOME/key.txt -- \
#     codex exec --sandbox danger-full-access "Fix the tests"
#
# That flag turns off Codex's own sandbox, which cannot start inside postern's where the workspace holds a repository.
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
          paths: [/v1/responses, /v1/responses/compact, /v1/alpha/search]
        - methods: [GET]  # it tries a WebSocket first, and turns to HTTP when the guard refuses that
          paths: [/v1/responses]
      inject:
        - credential: model
          header: authorization
          prefix: "Bearer "
      llm:  # the model guard: without it, the sandbox could have the provider fetch any URL
        # With some models, every call offers a search of OpenAI's own index. Live search needs web_search.
        allow: [cached_web_search]
