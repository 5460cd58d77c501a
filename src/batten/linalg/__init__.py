"""Gram matrices, orthogonalisation, rank and refinement, for any basis and any source of rows."""
