"""The default search: the shortest adequate model of any kind."""
