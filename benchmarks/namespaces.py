"""Hosts as network namespaces on one bridge, which reaches nothing else. It needs root."""

import os
import signal
import subprocess
from contextlib import ExitStack


def _run(*command: object) -> str:
    return subprocess.check_output([*map(str, command)], text=True)


def _end(process: subprocess.Popen) -> None:
    if process.poll() is None:
        process.send_signal(signal.SIGINT)
        try:
            process.wait(30)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


class Network(ExitStack):
    """Its links have Ethernet's 1500 bytes a packet. Leaving it removes all that it has made."""

    def __init__(self) -> None:
        super().__init__()
        self._hosts: list[str] = []

    def __enter__(self) -> "Network":
        self._make("air")
        self._ip("air", "link", "add", "bridge0", "up", "type", "bridge", "mcast_snooping", 0)
        # Or the bridge would put fragments together, and hide their loss.
        self.call("air", "sh", "-c", "echo 0 > /proc/sys/net/bridge/bridge-nf-call-iptables || :")
        return self

    def add(self, host: str) -> None:
        self._make(host)
        self._hosts.append(host)
        peer = "peer", "name", "eth0", "netns", self._name(host)
        self._ip("air", "link", "add", host, "master", "bridge0", "up", "type", "veth", *peer)
        self._ip(host, "address", "add", f"10.77.0.{len(self._hosts)}/24", "dev", "eth0")
        for link in ("lo", "eth0"):
            self._ip(host, "link", "set", link, "up")
        self._ip(host, "route", "add", "224.0.0.0/4", "dev", "eth0")

    def lose(self, part: float) -> None:
        """Drop this part of the packets that each host receives, before fragments are joined."""
        rule = "-i", "eth0", "-m", "statistic", "--mode", "random", "--probability", part
        for host in self._hosts:
            self.call(host, "iptables", "-t", "raw", "-I", "PREROUTING", *rule, "-j", "DROP")

    def cut(self, host: str, apart: bool = True) -> None:
        """Take a host off the bridge or put it back. Its own link stays up, as with bad Wi-Fi."""
        self._ip("air", "link", "set", host, *(["nomaster"] if apart else ["master", "bridge0"]))

    def sent_bytes(self, host: str) -> int:
        """All that it has put on the wire, with the headers of Ethernet, IP, UDP and RTPS."""
        return self._counter(host, "tx_bytes")

    def dropped_part(self, host: str) -> float:
        listed = self.call(host, "iptables", "-t", "raw", "-nvxL", "PREROUTING").splitlines()[2:]
        return sum(int(line.split()[0]) for line in listed) / self._counter(host, "rx_packets")

    def call(self, host: str, *command: object) -> str:
        return _run("ip", "netns", "exec", self._name(host), *command)

    def start(self, host: str, *command: object, **options: object) -> subprocess.Popen:
        settings = {"ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET", "ROS_DOMAIN_ID": "0"}
        inside = "ip", "netns", "exec", self._name(host), *map(str, command)
        process = subprocess.Popen(inside, env=os.environ | settings, text=True, **options)
        self.callback(_end, process)
        return process

    def _counter(self, host: str, name: str) -> int:
        return int(self.call(host, "cat", f"/sys/class/net/eth0/statistics/{name}"))

    def _make(self, host: str) -> None:
        _run("ip", "netns", "add", self._name(host))
        self.callback(_run, "ip", "netns", "delete", self._name(host))

    def _ip(self, host: str, *command: object) -> None:
        _run("ip", "-n", self._name(host), *command)

    def _name(self, host: str) -> str:
        return f"bovw-{os.getpid()}-{host}"
