#!/bin/bash
# isolated.sh COMMAND...: run it, as root, with a network that has only loopback, and with mounts and
# processes of its own. No port can be taken already, and every daemon ends when the command does.
exec unshare --net --uts --mount --pid --fork --mount-proc --kill-child bash -ec '
    ip link set lo up
    ip address add 127.0.0.2/8 dev lo  # with 127.0.0.1 alone, getaddrinfo denies Slurm any IPv4
    hostname localhost
    HMWAVE_TEST_SCHEDULERS=1 "$@"
    exit  # the shell stays to reap orphans' isolated "$@"
