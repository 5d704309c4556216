"""Rerun the experiments of the ODMC and RLMC papers: ``python -m papers``."""
