"""Robust local matrix completion: each cell from the minors through it."""

from discretemc.completers.rlmc.model import RLMC

__all__ = ["RLMC"]
