"""What a run's stored record says about it. Pure: shardflow.cli.page draws the answers."""
