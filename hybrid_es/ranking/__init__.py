"""From the legs to one order: fusion, feedback, smoothing, reranking and identifiers. Pure functions."""
