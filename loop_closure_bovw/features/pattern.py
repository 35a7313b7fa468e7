"""What a learned descriptor measures, and the file that holds it."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..config.text import read_text
from ..errors import BovwError

BITS = 256
TERMS = 8  # boxes weighed by a bit
REACH = 24  # pixels of a pyramid level; no box reaches further from its corner, at any angle
MAX_BOX = 15  # pixels; the sum of a larger box would not fit 16 bits
MAX_BOXES = 1024
FORMAT = "loop_closure_bovw descriptor 1"
SHIPPED = Path(__file__).with_name("descriptor.json")


@dataclass(frozen=True)
class Pattern:
    """Bit b is set where `sum(weights[b] * brightness[terms[b]]) > 0`.

    `brightness` is the mean of each box. A bit's weights add up to zero, so gain and offset of
    the image cancel out.
    """

    boxes: np.ndarray  # (P, 3) float32: x and y of the centre from the corner, and odd side
    terms: np.ndarray  # (BITS, TERMS) int32, rows of `boxes`
    weights: np.ndarray  # (BITS, TERMS) float32

    def __post_init__(self) -> None:
        """Kernels check no bounds, so nothing that could make them read astray gets past here."""
        boxes, terms, weights = self.boxes, self.terms, self.weights
        sound = boxes.shape[1:] == (3,) and len(boxes) <= MAX_BOXES
        if not (sound and terms.shape == weights.shape == (BITS, TERMS)):
            raise ValueError("its arrays have the wrong shapes")
        side = boxes[:, 2]
        inside = np.hypot(boxes[:, 0], boxes[:, 1]) + side // 2 < REACH + 0.49
        if not (inside & (side % 2 == 1) & (side > 0) & (side <= MAX_BOX)).all():
            raise ValueError(f"a box needs an odd side to {MAX_BOX}, within {REACH} pixels")
        if terms.min() < 0 or terms.max() >= len(boxes):
            raise ValueError("a term names a box that does not exist")
        if not np.isfinite(weights).all():
            raise ValueError("a weight is not a finite number")

    def to_json(self) -> str:
        boxes, weights = (values.astype(float).round(4) for values in (self.boxes, self.weights))
        arrays = {"boxes": boxes, "terms": self.terms, "weights": weights}
        content = {"format": FORMAT, **{name: values.tolist() for name, values in arrays.items()}}
        return json.dumps(content, separators=(",", ":")) + "\n"

    @classmethod
    def from_json(cls, text: str, source: object) -> "Pattern":
        try:
            content = json.loads(text)
            if content["format"] != FORMAT:
                raise ValueError(f"its format is {content['format']!r}, not {FORMAT!r}")
            kinds = {"boxes": "f4", "terms": "i4", "weights": "f4"}
            return cls(**{name: np.array(content[name], kind) for name, kind in kinds.items()})
        except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
            raise BovwError(f"{source} is not a descriptor file: {error}") from None


def load_pattern(path: str = "") -> Pattern:
    """The pattern in a file; the shipped one for an empty path."""
    file = Path(path).expanduser() if path else SHIPPED
    return Pattern.from_json(read_text(file, 10_000_000), file)
