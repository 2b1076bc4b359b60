"""The `shardflow` and `kubectl shardflow` commands."""
