"""Collections as Delta tables: tokens, layout, ingest and commits."""
