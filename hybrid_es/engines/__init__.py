"""Where documents live and BM25 runs: a server, or an embedded index."""
