"""Observed entries, their labels and their scales."""
