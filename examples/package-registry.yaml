# Install from one package registry, with npm, pip, apt or the like, but never publish to it.
#
#   sudo postern run --policy examples/package-registry.yaml --set registry=packages.example -- npm ci
#
# For a host with a private address, add --allow-addresses CIDR. For one that wants a token, add a credential and
# `inject`, as in attestation-upload.yaml.
apiVersion: postern.dev/v1alpha1
kind: EgressPolicy
metadata:
  name: package-registry
spec:
  parameters:
    - name: registry
  egress:
    - name: install
      hosts: ["${registry}"]
      http:
        - methods: [GET, HEAD]
      maxUpload: 8Mi  # a GET can carry data too; this is enough for about 10,000 requests
