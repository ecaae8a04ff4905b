# A trusted tool reads an untrusted repository, and can reach nothing.
#
#   sudo postern task run examples/tasks/scan/task.yaml --set repository=OWNER/NAME
#   sudo postern task run examples/tasks/scan/task.yaml --repository .
apiVersion: postern.dev/v1alpha1
kind: Task
metadata: {name: scan}
spec:
  tier: L2
  policy: policy.yaml
  repository: {url: "https://github.com/${repository}.git"}   # with no `setup`, it is cloned anonymously
  input: input.json
  files: [scan.py]
  command: [python3, ../task/scan.py]
  result: findings.json
  timeLimit: 10m
