"""Parameters of the colour signature."""

from dataclasses import dataclass

from .declare import parameter


@dataclass(frozen=True, kw_only=True)
class ColourConfig:
    """Colour"""

    use_colour: bool = parameter(
        False, "Let colour propose a candidate when features propose none that convinces."
    )
    colour_weight: float = parameter(
        0.9,
        "c in the fused distance min(c * colour distance, feature distance).",
        (0.01, 0.999),
        live=True,
    )
    colour_brightness_bins: int = parameter(
        6, "Bins of Y in the colour signature. Few forgive shadows.", (1, 64)
    )
    colour_chroma_bins: int = parameter(64, "Bins of Cr, and of Cb.", (2, 256))
    colour_bands: int = parameter(
        4, "Horizontal bands, so that road meets road and sky meets sky.", (1, 16)
    )

    @property
    def colour_bins(self) -> tuple[int, int, int]:
        return self.colour_brightness_bins, self.colour_chroma_bins, self.colour_bands
