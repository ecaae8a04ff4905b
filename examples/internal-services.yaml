# A notebook that installs from a private mirror, queries a database, sends metrics and serves one port.
#
#   sudo postern run --policy examples/internal-services.yaml --set mirror=packages.corp.example -- COMMAND
apiVersion: postern.dev/v1alpha1
kind: EgressPolicy
metadata:
  name: internal-services
spec:
  parameters:
    - name: mirror
      pattern: '[a-z0-9-]+\.corp\.example'
      default: packages.corp.example
  deny:
    - hosts: [paste.cdn.example]
  egress:
    - name: downloads  # passed through: the client sees the origin's own certificate
      hosts: ["*.cdn.example"]
      maxUpload: 1Mi
    - name: mirror  # install, but never publish
      hosts: ["${mirror}"]
      allowAddresses: [10.2.0.0/16]
      http:
        - methods: [GET, HEAD]
      maxUpload: 8Mi  # a GET can carry data too
    - name: database
      hosts: [db.corp.example]
      ports: [5432]
      protocol: tcp
      allowAddresses: [10.3.0.0/24]
      maxUpload: 64Mi
    - name: metrics  # decided in the kernel alone; needs a sandbox with a route of its own
      cidrs: [10.4.0.7/32]
      ports: [8125]
      protocol: udp
  ingress:
    - ports: [8888]
      cidrs: [10.0.0.0/8]
