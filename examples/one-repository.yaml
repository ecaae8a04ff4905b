# Clone and fetch one GitHub repository, and read it through the API, but never push.
#
#   sudo postern run --policy examples/one-repository.yaml --set repository=OWNER/NAME \
#     --secret github=file:$HOME/token.txt -- git clone https://github.com/OWNER/NAME.git
#
# GitHub links to a listing's later pages by the repository's number. To follow those links, add
# --set id=$(gh api repos/OWNER/NAME --jq .id).
apiVersion: postern.dev/v1alpha1
kind: EgressPolicy
metadata:
  name: one-repository
spec:
  parameters:
    - name: repository
      pattern: '[\w.-]+/[\w.-]+'
    - name: id
      pattern: '[0-9]+'
      default: "0"  # no repository has it
  credentials:
    - name: github
      secret: github
      env: GH_TOKEN
  egress:
    - name: fetch
      hosts: [github.com]
      git:
        fetch: ["${repository}"]
      inject:
        - credential: github
          basic: x-access-token
      maxUpload: 4Mi
    - name: large-files  # Git LFS downloads from here, by signed links
      hosts: [github-cloud.githubusercontent.com]
      http:
        - methods: [GET]
      maxUpload: 4Mi
    # An allow-list, since the rest of the API gives away secrets: secret-scanning alerts, Actions' logs, artifacts and
    # variables, webhooks and their deliveries, deployments' payloads and runners' download tokens.
    # A private repository's replies still hold short-lived tokens that read its files, such as temp_clone_token.
    - name: api
      hosts: [api.github.com]
      http:
        - methods: [GET, HEAD]
          paths:
            - /repos/${repository}
            - /repos/${repository}/branches**
            - /repos/${repository}/tags
            - /repos/${repository}/commits**
            - /repos/${repository}/compare/**
            - /repos/${repository}/git/**
            - /repos/${repository}/contents**
            - /repos/${repository}/readme**
            - /repos/${repository}/license
            - /repos/${repository}/languages
            - /repos/${repository}/topics
            - /repos/${repository}/contributors
            - /repos/${repository}/issues**
            - /repos/${repository}/pulls**
            - /repos/${repository}/comments**
            - /repos/${repository}/labels**
            - /repos/${repository}/milestones**
            - /repos/${repository}/releases**
            - /repos/${repository}/actions/workflows
            - /repos/${repository}/actions/workflows/*
            - /repos/${repository}/actions/workflows/*/runs
            - /repos/${repository}/actions/runs
            - /repos/${repository}/actions/runs/*
            - /repos/${repository}/actions/runs/*/jobs
        - methods: [GET, HEAD]  # the same, by number
          paths:
            - /repositories/${id}
            - /repositories/${id}/branches**
            - /repositories/${id}/tags
            - /repositories/${id}/commits**
            - /repositories/${id}/compare/**
            - /repositories/${id}/git/**
            - /repositories/${id}/contents**
            - /repositories/${id}/readme**
            - /repositories/${id}/license
            - /repositories/${id}/languages
            - /repositories/${id}/topics
            - /repositories/${id}/contributors
            - /repositories/${id}/issues**
            - /repositories/${id}/pulls**
            - /repositories/${id}/comments**
            - /repositories/${id}/labels**
            - /repositories/${id}/milestones**
            - /repositories/${id}/releases**
            - /repositories/${id}/actions/workflows
            - /repositories/${id}/actions/workflows/*
            - /repositories/${id}/actions/workflows/*/runs
            - /repositories/${id}/actions/runs
            - /repositories/${id}/actions/runs/*
            - /repositories/${id}/actions/runs/*/jobs
      inject:
        - credential: github
          header: authorization
          prefix: "Bearer "
      maxUpload: 1Mi
