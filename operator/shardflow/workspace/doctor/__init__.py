"""Checks of what runs depend on, each with the fix for its failure."""
