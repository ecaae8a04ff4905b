"""Sets the key and streams both bodies. mitmproxy prints each request on standard output."""


def requestheaders(flow):
    flow.request.headers["x-api-key"] = "@SECRET@"
    flow.request.stream = True


def responseheaders(flow):
    flow.response.stream = True
