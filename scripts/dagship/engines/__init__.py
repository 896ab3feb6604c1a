"""Outside programs, run as subprocesses."""
