"""The search for a law: sums of products of powers and of functions of such sums, with every exponent fitted."""
