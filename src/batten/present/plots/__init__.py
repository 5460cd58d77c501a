"""Plots. Each is a list of panels: functions that draw on one matplotlib Axes."""
