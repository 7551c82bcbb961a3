"""Where trials run: each place takes one at a time."""

import os
from collections import Counter
from dataclasses import dataclass

from gradwire import program
from gradwire.errors import InputError
from gradwire.program import Values

_HOST_LISTS = ("hosts", "hostfile", "deploy_mode")


@dataclass(frozen=True)
class Place:
    hosts: str  # for --hosts; empty for this machine
    cores: int = 0  # its share of this machine's cores, or 0 if it has them all

    @property
    def flags(self) -> dict[str, str]:
        return {"hosts": self.hosts} if self.hosts else {}


def without_hosts(flags: Values) -> dict[str, str]:
    return {name: value for name, value in flags.items() if name not in _HOST_LISTS}


def listed_hosts(flags: Values) -> list[str]:
    """The hosts that the flags name, each repeated once for each of its slots."""
    cluster = {name: flags[name] for name in (*_HOST_LISTS, "cluster") if name in flags}
    hosts = program.resolve(cluster).get("hosts") if cluster else None
    return hosts.split(",") if hosts else []


def share_out(hosts: list[str], parallel: int | None, flags: Values) -> list[Place]:
    """Splits the hosts into equal groups, since a trial's worker count affects its result."""
    count = parallel or len(hosts) or 1
    size = max(1, len(hosts) // count)
    names = hosts or [""]
    groups = [[names[(i * size + k) % len(names)] for k in range(size)] for i in range(count)]
    if "port" in flags and max(Counter(group[0] for group in groups).values()) > 1:
        raise InputError("trials on one host cannot share a --port; leave it out")
    cores = max(1, len(os.sched_getaffinity(0)) // count) if count > 1 and not hosts else 0
    return [Place(",".join(group), cores) for group in groups]
