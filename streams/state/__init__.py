"""A state folder, and what it keeps in RocksDB."""
