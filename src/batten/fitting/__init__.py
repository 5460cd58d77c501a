"""A design and its rows as a problem that any loss can minimise, and the estimate that comes of it."""
