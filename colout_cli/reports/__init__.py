"""What `inspect` and `preview` find out, as data."""
