"""Kafka's clients, set up and made safe to use. It knows nothing of pcompanion's topics."""
