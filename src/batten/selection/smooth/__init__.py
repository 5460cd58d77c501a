"""The search for the smooth model: its knots, pairs, penalties and scale."""
