# An agent upgrades a vulnerable dependency. It returns a patch, which may touch only dependency manifests.
#
#   sudo postern task run examples/tasks/remediation/task.yaml --set repository=OWNER/NAME --set registry=HOST \
#     --ro ~/.local/bin --ro ~/.local/share/claude \
#     --secret anthropic=file:key.txt --secret github=file:token.txt
#   git -C YOUR-CLONE apply "$PWD/remediation.out/changes.patch"
#
# HOST is the registry that the repository's package manager uses. Without it, no lock file can be updated.
apiVersion: postern.dev/v1alpha1
kind: Task
metadata: {name: remediation}
spec:
  tier: L3
  setup: ../clone-policy.yaml
  policy: policy.yaml
  secrets: {anthropic: "env:ANTHROPIC_API_KEY", github: "env:GH_TOKEN"}
  repository: {url: "https://github.com/${repository}.git"}
  input: input.json
  preamble: Your task is to upgrade one dependency. Change only dependency manifests and their lock files.
  command:
    - sh
    - -c
    - >-
      claude --print "Upgrade the dependency on standard input to its fixed version, and say what you did."
      --allowedTools Read Grep Glob Edit Bash <"$POSTERN_INPUT" >"$POSTERN_RESULT"
  result: summary.md
  mayChange:
    - "**/package.json"
    - "**/package-lock.json"
    - "**/requirements*.txt"
    - "**/pyproject.toml"
    - "**/go.mod"
    - "**/go.sum"
    - "**/Cargo.toml"
    - "**/Cargo.lock"
  ignore: ["**/node_modules/"]
  timeLimit: 30m
