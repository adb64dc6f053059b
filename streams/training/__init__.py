"""From stored sessions to a model, and the verdict on it."""
