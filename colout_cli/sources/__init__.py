"""Folders and tensor files as tables of samples, with labels, texts and masks."""
