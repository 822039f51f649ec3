"""Reading tensor files: our own shards and batches, and those that other programs saved."""
