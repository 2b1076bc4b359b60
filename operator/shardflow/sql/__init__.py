"""Everything that touches DuckDB: checking, running and filtering with SQL."""
