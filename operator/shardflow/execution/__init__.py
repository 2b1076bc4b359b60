"""Running a workflow: the driver, the task bodies and the pools they run in."""
