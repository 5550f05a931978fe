"""`HybridIndex`, and the work behind its methods."""
