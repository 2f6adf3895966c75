"""Hosts in network namespaces, on one bridge, and the faults of their links.

No namespace has a name or a route out. Each lasts only as long as a process that dies with the test, so none is left
behind even by `kill -9`, and the machine's own network is never touched.
"""

import ctypes
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from harness import install
from harness.process import Processes, run, wait_for

_CLONE_NEWNET = 0x40000000
_SUBNET = "10.0.0"
_OWN_NAMESPACE = Path("/proc/thread-self/ns/net")


def obstacle() -> str | None:
    """Why this machine cannot make such a network, if it cannot. Installs what is missing."""
    if sys.platform != "linux" or os.geteuid() != 0:
        return "it needs root on Linux, to make network namespaces"
    probe = subprocess.run(["unshare", "--net", "true"], capture_output=True, text=True)
    if probe.returncode != 0:
        return f"network namespaces are not allowed here ({probe.stderr.strip()})"
    if not Path("/dev/net/tun").exists():
        return "there is no /dev/net/tun, which delay needs"
    packages = {"ip": "iproute2", "nft": "nftables", "vde_switch": "vde-switch", "wirefilter": "vde-wirefilter"}
    for program, package in packages.items():
        install.program(program, package)
    return None


def _enter(descriptor: int) -> None:
    # os.setns needs Python 3.12.
    if ctypes.CDLL(None, use_errno=True).setns(descriptor, _CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), "cannot enter a network namespace")


def _ip(*commands: str) -> None:
    for command in commands:
        run(["ip", *command.split()])


class Host:
    def __init__(self, processes: Processes, name: str, number: int) -> None:
        self.name, self.address, self.link = name, f"{_SUBNET}.{number}", f"link{number}"
        holder = processes.start(f"namespace-{name}", ["unshare", "--net", "sh", "-c", "echo made; exec cat"])
        wait_for("a network namespace", lambda: list(holder.lines()), holder)
        self.pid = holder.pid
        with self.entered():
            _ip("link set lo up")

    def __repr__(self) -> str:
        return self.name

    @contextmanager
    def entered(self) -> Iterator[None]:
        """The sockets, threads and processes that this thread makes meanwhile are on this host."""
        with _OWN_NAMESPACE.open() as before, Path(f"/proc/{self.pid}/ns/net").open() as namespace:
            _enter(namespace.fileno())
            try:
                yield
            finally:
                _enter(before.fileno())

    def set(self, setting: str, value: int) -> None:
        with self.entered():
            Path("/proc/sys", *setting.split(".")).write_text(str(value))

    def nft(self, command: str) -> None:
        with self.entered():
            run(["nft", command])

    @contextmanager
    def filtering(self, rule: str) -> Iterator[None]:
        """Applies a rule to packets as they arrive, so that their sender learns nothing. Leaving removes all rules."""
        self.nft(f"add rule ip faults arriving {rule}")
        try:
            yield
        finally:
            self.nft("flush chain ip faults arriving")


class Network:
    """The test itself runs on `hub`, which has the bridge."""

    def __init__(self, processes: Processes) -> None:
        self._processes = processes
        self._count = 1
        self.hub = Host(processes, "hub", self._count)
        with self.hub.entered():
            _ip("link add name hub type bridge", f"address add {self.hub.address}/24 dev hub", "link set hub up")
            # Left to itself, a bridge takes the lowest address of its ports, which come and go.
            _ip("link set hub address 02:00:00:00:00:01")
        self.hub.set("net.ipv4.conf.all.route_localnet", 1)
        self.hub.nft(
            "table ip forwards { chain out { type nat hook output priority -100; };"
            " chain back { type nat hook postrouting priority 100; ip saddr 127.0.0.1 masquerade; }; }"
        )

    def add(self, name: str) -> Host:
        self._count += 1
        host = Host(self._processes, name, self._count)
        with self.hub.entered():
            _ip(
                f"link add {host.link} type veth peer name eth0 netns {host.pid}", f"link set {host.link} master hub up"
            )
        with host.entered():
            _ip(f"address add {host.address}/24 dev eth0", "link set eth0 up")
        host.nft("table ip faults { chain arriving { type filter hook input priority 0; }; }")
        return host

    def forward(self, host: Host, ports: Iterable[int]) -> None:
        """Lets the harness, which knows only loopback, reach these ports from the hub."""
        for port in ports:
            self.hub.nft(f"add rule ip forwards out ip daddr 127.0.0.1 tcp dport {port} dnat to {host.address}")

    @contextmanager
    def delayed(self, host: Host, milliseconds: int) -> Iterator[None]:
        """Leads the host's link through wirefilter, since not every kernel has netem. Jitter reorders packets too."""
        near, far, side = (f"{host.link}{it}" for it in ("near", "far", "side"))
        with ExitStack() as stack, self.hub.entered():
            # The path of a socket must be short.
            directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="vde")))
            stack.callback(self._restore, host, [near, far, side])
            _ip(f"link add name {side} up type bridge", f"tuntap add {near} mode tap", f"tuntap add {far} mode tap")
            relays = stack.enter_context(Processes(directory))
            switch = relays.start("switch", ["vde_switch", "--hub", "--tap", near, "--sock", directory / "switch"])
            wait_for("vde_switch", (directory / "switch" / "ctl").exists, switch)
            delay = f"{milliseconds}+{milliseconds // 4}"
            wire = relays.start("wire", ["wirefilter", "-v", f"{directory / 'switch'}:tap://{far}", "-d", delay])
            _ip(f"link set {near} master {side} up", f"link set {far} master hub up")
            wait_for("wirefilter", lambda: "LOWER_UP" in run(["ip", "link", "show", far]), wire)
            _ip(f"link set {host.link} master {side}")
            yield
            switch.check_running()
            wire.check_running()

    def _restore(self, host: Host, devices: list[str]) -> None:
        with self.hub.entered():
            _ip(f"link set {host.link} master hub", *(f"link delete {it}" for it in devices))


@contextmanager
def private_network(directory: Path) -> Iterator[Network]:
    """Moves this thread to the hub of a new network."""
    directory.mkdir()
    with Processes(directory) as processes:
        network = Network(processes)
        with network.hub.entered():
            yield network
