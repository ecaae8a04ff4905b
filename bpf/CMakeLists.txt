# The kernel programs.
