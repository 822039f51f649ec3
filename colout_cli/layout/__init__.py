"""What the names in a source mean: its splits, classes and masks, for every reader alike."""
