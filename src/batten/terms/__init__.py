"""What a model is made of: its terms, the expression tree, and the parsers."""
