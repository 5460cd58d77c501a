"""Linear classifiers in the lifted space, and their boundaries in the original one."""
