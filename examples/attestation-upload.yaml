# A build may add an attestation to a Grafeas server over gRPC, but not list, change or delete any.
#
#   sudo postern run --policy examples/attestation-upload.yaml --set host=grafeas.corp.example \
#     --secret attestations=file:$HOME/token.txt -- COMMAND
#
# For a host with a private address, add --allow-addresses CIDR.
apiVersion: postern.dev/v1alpha1
kind: EgressPolicy
metadata:
  name: attestation-upload
spec:
  parameters:
    - name: host
  credentials:
    - name: uploader
      secret: attestations
  egress:
    - name: create
      hosts: ["${host}"]
      http:
        - methods: [POST]  # a gRPC call is a POST to /PACKAGE.SERVICE/METHOD
          paths: [/grafeas.v1.Grafeas/CreateOccurrence]
      inject:
        - credential: uploader
          header: authorization
          prefix: "Bearer "
      maxUpload: 4Mi
