"""Parameters of the colour."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class ColourConfig:
    """Colour"""
