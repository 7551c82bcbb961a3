#!/bin/sh
# The bundle's one command; --help lists its flags. $PYTHON names the Python that has PyTorch.
python=${PYTHON:-python3}
if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null; then
  echo "$python is missing or older than 3.10: set PYTHON to the one that has PyTorch." >&2
  exit 1
fi
bundle=$(dirname "$(readlink -f "$0")")
case $bundle in
  *[:\;]*)
    echo "A search path cannot hold $bundle: move it to a folder without ':' or ';'." >&2
    exit 1
    ;;
esac
export PYTHONPATH="$bundle${PYTHONPATH:+:$PYTHONPATH}"
exec "$python" "$bundle/bench/gpu/check.py" "$@"
