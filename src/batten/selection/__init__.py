"""Choosing complexity honestly: folds, ladders, nested assessment and bounds."""
