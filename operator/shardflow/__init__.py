"""Shardflow: Map/Reduce data workflows on Kubernetes and on a laptop."""
