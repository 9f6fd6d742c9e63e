#!/usr/bin/env bash
# Runs a command on a private network, where namespace mN has the address 10.77.0.(10 + N), for N from 0 to 5.
# Needs root and iproute2. The network goes when the command ends, and touches none of the machine's.
set -euo pipefail
if [[ -z "${LEVEE_IN_NAMESPACES:-}" ]]; then
    LEVEE_IN_NAMESPACES=1 exec unshare --net --mount "$0" "$@"
fi
mkdir -p /run/netns
mount -t tmpfs tmpfs /run/netns
ip link set lo up
ip link add switch type bridge
ip address add 10.77.0.1/24 dev switch
ip link set switch up
for n in {0..5}; do
    ip netns add "m$n"
    ip link add "to-m$n" type veth peer name eth0 netns "m$n"
    ip link set "to-m$n" master switch up
    ip -netns "m$n" address add "10.77.0.$((10 + n))/24" dev eth0
    ip -netns "m$n" link set eth0 up
    ip -netns "m$n" link set lo up
done
exec "$@"
