"""Sends events to the launcher over a pipe, without the extension module or a server."""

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
        # The pipe's inode is recorded, since a child process may reuse the number for another.
        inode = str(status.st_ino)
        if os.environ.setdefault("GRADWIRE_EVENTS_INODE", inode) == inode:
            os.write(descriptor, json.dumps({"event": event, **fields}).encode() + b"\n")
