"""What the command line and the Python API can do, on a laptop's store or a cluster's namespace."""
