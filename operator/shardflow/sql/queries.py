"""SQL bodies: `prepare` checks one in the driver, and `execute` runs it on a partition."""

from shardflow.planning.sqlcheck.keys import Split
from shardflow.sql.model import Combiner, ParquetFiles, Query
from shardflow.sql.preparing import prepare
from shardflow.sql.running import execute

__all__ = ["Combiner", "ParquetFiles", "Query", "Split", "execute", "prepare"]
