"""The base of our components."""

from typing import TYPE_CHECKING, Any

from amaranth.lib import wiring


class Component(wiring.Component):
    """Ports are made at run time from a signature; this tells a type checker that they exist."""

    if TYPE_CHECKING:

        def __getattr__(self, port: str) -> Any: ...
