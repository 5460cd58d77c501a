"""The kinds of model that the search tries. Each module has a `propose`, which is a `Family`."""
