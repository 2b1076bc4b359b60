"""What runs on a worker for each kind of task body."""
