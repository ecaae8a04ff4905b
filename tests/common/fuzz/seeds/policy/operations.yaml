apiVersion: postern.dev/v1alpha1
kind: EgressPolicy
metadata: {name: operations}
spec:
  egress:
    - hosts: [a.test]
      git: {push: [acme/lib, {repository: acme/app, refs: ["refs/heads/agent/**"], delete: true}]}
      graphql: {path: /graphql, queries: ["*"], mutations: [createIssue], persisted: [abc]}
    - hosts: ["*.test"]
      mcp: {path: /mcp, tools: [search, {name: read, arguments: {repo: ["acme/*"]}}], resources: ["docs://**"]}
