# Let `gh` read issues and open pull requests, but not merge, approve or close them.
#
#   sudo postern run --policy examples/pull-requests.yaml --set repository=OWNER/NAME \
#     --secret github=file:$HOME/token.txt -- sh -c 'git push -u origin agent/fix && gh pr create --fill'
#
# A root field's arguments are not judged, so give this a token for the one repository.
apiVersion: postern.dev/v1alpha1
kind: EgressPolicy
metadata:
  name: pull-requests
spec:
  parameters:
    - name: repository
      pattern: '[\w.-]+/[\w.-]+'
  credentials:
    - name: github
      secret: github
      env: GH_TOKEN
  egress:
    - name: git
      hosts: [github.com]
      git:
        fetch: ["${repository}"]
        push:  # with any ref, a push to main would be a merge
          - repository: "${repository}"
            refs: ["refs/heads/agent/**"]
      inject:
        - credential: github
          basic: x-access-token
      maxUpload: 100Mi
    - name: api
      hosts: [api.github.com]
      graphql:
        path: /graphql
        queries:
          - repository
          - viewer
          - node    # a pull request's checks, and later pages of comments
          - search  # gh issue list --search, or --label
          - __type  # gh asks which features the server has
        mutations:
          - createPullRequest  # --label needs updatePullRequest too, which can close any pull request
      inject:
        - credential: github
          header: authorization
          prefix: "Bearer "
      maxUpload: 4Mi
