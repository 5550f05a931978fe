"""Benchmarks. Run them from the checkout's root, on a machine that is doing nothing else."""
