"""Each of librdkafka's clients takes a few descriptors for every broker, and a partition has three clients."""

import resource
from contextlib import suppress

WANTED = 65_536


def allow_many_open_files() -> None:
    """The usual soft limit is 1,024, and any process may raise its own as far as the hard one."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft != resource.RLIM_INFINITY and soft < WANTED:
        with suppress(ValueError, OSError):  # a system may have a cap of its own
            wanted = WANTED if hard == resource.RLIM_INFINITY else min(hard, WANTED)
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
