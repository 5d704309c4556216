"""What `ordinal` and `odmc` learn from rows and columns being the same nodes."""
