"""What the `gradwire` program runs: launch.py PROGRAM SUBCOMMAND [arguments].

A script, since `python -m` would look for modules in the user's working folder first.
"""

import os
import sys

if sys.version_info < (3, 10):  # noqa: UP036
    sys.exit("gradwire: this Python is older than 3.10; set GRADWIRE_PYTHON to a newer one")

if __name__ == "__main__":
    # An empty entry in PYTHONPATH, the usual slip in a shell profile, also means that folder.
    here = os.path.dirname(os.path.realpath(__file__))  # noqa: PTH120
    sys.path[:] = [here, *(p for p in sys.path if os.path.realpath(p) != os.path.realpath("."))]
    os.environ["GRADWIRE_PROGRAM"] = sys.argv.pop(1)

    from gradwire.__main__ import main

    sys.exit(main())
