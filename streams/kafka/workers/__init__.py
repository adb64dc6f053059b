"""A worker, and the threads that do its share."""
