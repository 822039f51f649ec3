"""colout beside the script that a PyTorch user would write. See docs/benchmarks.md."""
