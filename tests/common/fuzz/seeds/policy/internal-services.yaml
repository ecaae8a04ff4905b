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
    - name: downloads
      hosts: ["*.cdn.example"]
    - name: mirror
      hosts: ["${mirror}"]
      allowAddresses: [10.2.0.0/16]
      http:
        - methods: [GET, HEAD]
    - name: database
      hosts: [db.corp.example]
      ports: [5432]
      protocol: tcp
      allowAddresses: [10.3.0.0/24]
    - name: metrics
      cidrs: [10.4.0.7/32]
      ports: [8125]
      protocol: udp
  ingress:
    - ports: [8888]
      cidrs: [10.0.0.0/8]
