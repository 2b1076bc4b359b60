"""A run's report as one HTML page that needs nothing else."""
