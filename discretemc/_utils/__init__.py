"""Small helpers that know nothing of matrices or methods."""
