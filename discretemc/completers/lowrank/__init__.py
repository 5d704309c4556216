"""What the classical completers share: linear algebra, a base class and the choice of settings."""
