"""The commands that write: each plans its files, runs the tasks and sums up."""
