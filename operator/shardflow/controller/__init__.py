"""The operator: reconciles resources into pods, Jobs, Secrets and status."""
