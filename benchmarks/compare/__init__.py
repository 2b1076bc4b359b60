"""Shardflow beside its peers and its limits, on the same data in the same run. `__main__` says how to run it."""
