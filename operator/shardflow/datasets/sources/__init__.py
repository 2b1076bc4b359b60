"""Which files a source names, and how to get at them."""
