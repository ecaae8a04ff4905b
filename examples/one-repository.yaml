# Clone and fetch one GitHub repository, and read it through the API, but never push.
#
#   sudo postern run --policy examples/one-repository.yaml --set repository=OWNER/NAME \
#     --secret github=file:token.txt -- git clone https://github.com/OWNER/NAME.git
apiVersion: postern.dev/v1alpha1
kind: EgressPolicy
metadata:
  name: one-repository
spec:
  parameters:
    - name: repository
      pattern: '[\w.-]+/[\w.-]+'
  credentials:
    - name: github
      secret: github
      env: GH_TOKEN
  deny:
    - name: repository-settings
      hosts: [api.github.com]
      http:
        - paths: ["/repos/*/*/keys**", "/repos/*/*/hooks**"]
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
    - name: api
      hosts: [api.github.com]
      http:
        - methods: [GET, HEAD]
          paths: ["/repos/${repository}", "/repos/${repository}/**"]
      inject:
        - credential: github
          header: authorization
          prefix: "Bearer "
      maxUpload: 1Mi
