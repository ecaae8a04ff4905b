# An agent reads a private repository, and says whether a vulnerability can be reached. It may change nothing.
#
#   sudo postern task run examples/tasks/assessment/task.yaml --set repository=OWNER/NAME \
#     --ro ~/.local/bin --ro ~/.local/share/claude \
#     --secret anthropic=file:key.txt --secret github=file:token.txt
apiVersion: postern.dev/v1alpha1
kind: Task
metadata: {name: assessment}
spec:
  tier: L3
  setup: ../clone-policy.yaml
  policy: ../agent-policy.yaml
  secrets: {anthropic: "env:ANTHROPIC_API_KEY", github: "env:GH_TOKEN"}
  repository: {url: "https://github.com/${repository}.git"}
  input: input.json
  preamble: Your task is to assess one finding. Change no file.
  command:
    - sh
    - -c
    - >-
      claude --print "Can the finding on standard input be reached in this repository? Cite files and lines."
      --allowedTools Read Grep Glob Bash <"$POSTERN_INPUT" >"$POSTERN_RESULT"
  result: assessment.md
  timeLimit: 20m
