"""The asv suite. Lower is better in every benchmark."""
