# The worker.
