"""What the commands, and a worker's HTTP, do with a cluster."""
