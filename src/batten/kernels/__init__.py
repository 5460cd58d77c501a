"""Hot loops, and their NumPy twins for small data. Kernels are serial and release the GIL.

Only `compiler` and `intrinsics` import numba, and they are imported when a kernel is first needed.
"""
