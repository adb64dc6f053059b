"""The stages, their RocksDB state, and the embedded and Kafka wiring."""
