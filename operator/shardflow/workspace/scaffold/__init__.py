"""A first project, made from a sample file."""
