"""What a fit minimises, one kind to a file."""
