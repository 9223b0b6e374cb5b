"""`python -m jittensor bench | info | warmup`."""

import sys

from jittensor._cli.main import main

if __name__ == "__main__":
    sys.exit(main())
