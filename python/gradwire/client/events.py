"""Telling the launcher things, which needs neither the extension module nor a server."""

import contextlib
import json
import os
import stat


def tell_launcher(event: str, **fields: object) -> None:
    """Does nothing without a launcher, or in a process that has not inherited its pipe."""
    with contextlib.suppress(KeyError, ValueError, OSError):
        descriptor = int(os.environ["GRADWIRE_EVENTS_FD"])
        status = os.fstat(descriptor)
        if not stat.S_ISFIFO(status.st_mode):
            return
        # The rank notes which pipe that is, since in its children the number may name another.
        inode = str(status.st_ino)
        if os.environ.setdefault("GRADWIRE_EVENTS_INODE", inode) == inode:
            os.write(descriptor, json.dumps({"event": event, **fields}).encode() + b"\n")
