"""Ways to minimise a loss, one to a file."""
