"""How the bytes of a file become typed Arrow tables."""
