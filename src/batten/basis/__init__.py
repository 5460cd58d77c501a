"""Polynomial bases: their terms, the map to [-1, 1], and the way back to raw units."""
