"""Threshold strategies: completers that turn the estimates of another into levels."""
