"""Background jobs: a DBOS queue, a worker, and the child process that does the work."""
