"""The table of samples, and the interface through which a reader fills it and reads its pixels."""
