"""What the machine offers, and running tasks on it or on a cluster."""
