"""The automatic choice of terms under a loss other than squares, or under a shape."""
