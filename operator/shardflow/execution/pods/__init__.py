"""The programs that run in a run's pods: driver, worker, and the stages around a container."""
