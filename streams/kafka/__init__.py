"""The stages joined by Kafka topics."""
