"""Decisions about SQL, as pure functions over the JSON of DuckDB's syntax trees and bound plans."""
