"""The cluster's topics: what each holds, and how it is written and followed."""
