"""Training jobs: a DBOS queue, a worker, and the child process that trains."""
