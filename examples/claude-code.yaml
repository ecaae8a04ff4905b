# Claude Code calls Anthropic's API with a key that it never sees. docs/clients.md has the other ways to log in.
#
#   sudo postern run --policy examples/claude-code.yaml --secret anthropic=file:$HOME/key.txt -- claude
#
# Its WebFetch tool can read one site, which --set site=HOST names. Its WebSearch tool needs `allow: [web_search]`.
apiVersion: postern.dev/v1alpha1
kind: EgressPolicy
metadata:
  name: claude-code
spec:
  parameters:
    - name: site
      default: docs.example  # a name that never resolves
  credentials:
    - name: model
      secret: anthropic
      env: ANTHROPIC_API_KEY
  egress:
    - name: messages
      hosts: [api.anthropic.com]
      http:
        - methods: [POST]
          paths: [/v1/messages, /v1/messages/count_tokens]
        - methods: [GET]  # the settings and limits that your organisation gives it
          paths: [/api/claude_code/settings, /api/claude_code/policy_limits]
      inject:
        - credential: model
          header: x-api-key
      llm:  # the model guard: without it, the sandbox could have the provider fetch any URL
        allow: [advisor, fallbacks]  # these only call other models
    - name: connectivity-check  # an interactive session will not start without it
      hosts: [api.anthropic.com, platform.claude.com]
      http:
        - methods: [GET, HEAD]
          paths: [/api/hello, /v1/oauth/hello]
    - name: web-fetch-check  # WebFetch first asks Anthropic whether the site is blocked
      hosts: [api.anthropic.com]
      http:
        - methods: [GET]
          paths: [/api/web/domain_info]
    - name: web-fetch
      hosts: ["${site}"]
      http:
        - methods: [GET]
      maxUpload: 256Ki  # a GET can carry data too
