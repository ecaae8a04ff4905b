# Claude Code uses two tools and the public documents of an MCP server, with a token that it never sees.
#
#   sudo postern run --policy examples/mcp-tools.yaml --set server=mcp.corp.example \
#     --secret anthropic=file:$HOME/key.txt --secret mcp=file:$HOME/token.txt -- claude --print 'Search for ...' \
#     --mcp-config '{"mcpServers": {"corp": {"type": "http", "url": "https://mcp.corp.example/mcp"}}}'
apiVersion: postern.dev/v1alpha1
kind: EgressPolicy
metadata:
  name: mcp-tools
spec:
  parameters:
    - name: server
      default: mcp.corp.example
  credentials:
    - name: model
      secret: anthropic
      env: ANTHROPIC_API_KEY
    - name: mcp
      secret: mcp
  egress:
    - name: messages
      hosts: [api.anthropic.com]
      http:
        - methods: [POST]
          paths: [/v1/messages, /v1/messages/count_tokens]
      inject:
        - credential: model
          header: x-api-key
      llm: {}
    - name: tools  # the model never hears of the server's other tools
      hosts: ["${server}"]
      mcp:
        path: /mcp
        tools:
          - search
          - name: read_file
            arguments: {repo: ["acme/*"]}
        resources: ["docs://public/**"]
      inject:
        - credential: mcp
          header: authorization
          prefix: "Bearer "
