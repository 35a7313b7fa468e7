"""Parameters of the node."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class NodeConfig:
    """Node"""
