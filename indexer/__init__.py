"""Per-type Faiss indexes, candidates and lists."""
