#!/bin/sh
# Starts the bundle's program of this name with the libraries that bench/gpu/host.py has chosen.
# PyTorch must not get them, so they are not in the check's own LD_LIBRARY_PATH.
: "${GRADWIRE_LIBRARIES:?start this through the command check --exec}"
program=${0%/*}/../bin/${0##*/}
if [ -n "$GRADWIRE_LOADER" ]; then
  # With this script's name, the program starts its children through this folder too.
  exec "$GRADWIRE_LOADER" --library-path "$GRADWIRE_LIBRARIES" --argv0 "$0" "$program" "$@"
fi
LD_LIBRARY_PATH=$GRADWIRE_LIBRARIES exec "$program" "$@"
