"""P-Companion: labels, networks and their training. Serving needs only the arrays."""
