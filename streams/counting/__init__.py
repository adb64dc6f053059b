"""From events to the counts of pairs."""
