"""Compiled hot loops: the only importer of numba. Kernels are serial and release the GIL."""
