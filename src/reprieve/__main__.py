"""`python -m reprieve`."""

import shlex
import sys

from reprieve.cli import main

if __name__ == "__main__":
    main(f"{shlex.quote(sys.orig_argv[0])} -m reprieve")
