"""A real cluster: its control plane on this machine's loopback, and its one node in a guest."""
