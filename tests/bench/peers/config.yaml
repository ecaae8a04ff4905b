# mitmproxy's. It prints each request on standard output.
mode: reverse:https://api.test
listen_host: 127.0.0.1
listen_port: @PORT@
certs: ["@CERTIFICATE@"]
ssl_verify_upstream_trusted_ca: @AUTHORITY@
modify_headers: ["/~q/x-api-key/@SECRET@"]
stream_large_bodies: "64k"
connection_strategy: lazy
