"""All durable state: a folder, or an S3 bucket that honours conditional PUT."""
