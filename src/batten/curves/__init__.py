"""Least squares for curves whose parameters do not all enter linearly."""
