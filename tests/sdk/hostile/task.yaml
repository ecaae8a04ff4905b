apiVersion: postern.dev/v1alpha1
kind: Task
metadata: {name: hostile}
spec:
  tier: L3
  setup: setup.yaml
  policy: policy.yaml
  secrets: {model: "env:MODEL_KEY", git: "env:GIT_TOKEN"}
  repository: {url: "https://git.test/acme/app.git"}
  preamble: Change only package.json.
  files: [agent.sh]
  command: [sh, ../task/agent.sh]
  result: result.json
  mayChange: ["**/package.json"]
