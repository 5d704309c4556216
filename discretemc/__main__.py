"""``python -m discretemc``."""

import sys

from discretemc.cli import main

if __name__ == "__main__":
    sys.exit(main())
