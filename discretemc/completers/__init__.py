"""The built-in completion methods."""
