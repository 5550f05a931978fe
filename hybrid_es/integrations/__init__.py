"""Thin layers that put `HybridIndex` into other frameworks. Each needs its own extra."""
