"""From settings and a source to a plan, and from the plan to pixels."""
