"""Decisions about a workflow, as pure functions: no I/O and no clients."""
