"""Other libraries as completers, one module each.

A module imports its peer at the top, so the registry reports a peer that is not installed and
the others work without it. The defaults are settings that suit MovieLens 100k.
"""
