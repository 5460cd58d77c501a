"""From frames and files to arrays, and from models to files."""
