"""Transforms, collate functions, a dataset and a loader for training loops."""
