"""What `--adb` or `--ssh` names."""

import ipaddress
import re
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

from app.errors import InvalidError
from benchd.fields import quote
from benchd.jobs import phone_pool

_LOGIN = re.compile(r"(?:(?P<user>\w[\w.@+-]*)@)?(?P<place>[^@]+)", re.ASCII)
_PLACE = re.compile(r"(?:\[(?P<ipv6>.+)\]|(?P<host>\w[\w.-]*))(?::(?P<port>[0-9]{1,5}))?", re.ASCII)


def _is_ipv6(text: str) -> bool:
    address, _, zone = text.partition("%")
    try:
        ipaddress.IPv6Address(address)
    except ValueError:
        return False
    return bool(re.fullmatch(r"[\w.-]*", zone, re.ASCII))


class Login(NamedTuple):
    user: str | None
    host: str
    port: int | None

    @classmethod
    def parse(cls, text: str) -> Self:
        """It takes only plain names, since ssh may read others as options, or pass them to a shell."""
        if login := _LOGIN.fullmatch(text):
            if _is_ipv6(login["place"]):
                return cls(login["user"], login["place"], None)
            if (place := _PLACE.fullmatch(login["place"])) and (place["host"] or _is_ipv6(place["ipv6"])):
                port = int(place["port"]) if place["port"] else None
                if port is None or 0 < port < 2**16:
                    return cls(login["user"], place["host"] or place["ipv6"], port)
        raise InvalidError(
            "invalid_address",
            f"{quote(text)} is no address for ssh; write [user@]host[:port], such as pi@10.0.0.5 or [fe80::1]:2222",
        )


@dataclass(frozen=True)
class Address:
    link: Literal["adb", "ssh"]
    text: str
    """A serial, or [user@]host[:port]."""

    @property
    def name(self) -> str:
        """The machine's name, unless the user gives another."""
        return self.text if self.link == "adb" else Login.parse(self.text).host

    @property
    def pool(self) -> str:
        """Without a lab each machine has a pool, so that its history and its baselines stay apart."""
        return phone_pool(self.text) if self.link == "adb" else f"ssh-{self.name}"

    @property
    def key(self) -> str:
        """Names its lock and its folder. Two users of one board share them."""
        if self.link == "adb":
            return self.pool
        port = Login.parse(self.text).port
        return self.pool if port in (None, 22) else f"{self.pool}:{port}"


class Attached(NamedTuple):
    """The machine on which a command's private service runs its jobs."""

    address: Address
    only_simulates: bool = False
