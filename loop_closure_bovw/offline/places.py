"""`bovw places`: a recording's keyframes grouped into places."""

import csv
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from ..config import Config
from ..detector import LoopDetector
from ..errors import BovwError
from ..features.colour import colour_distance, fused_distance
from ..maps.keyframe import Keyframe
from ..maps.map import Map
from ..recordings.recording import Recording
from .grouping import feature_distance, single_linkage
from .output import claim_folder, stamp_text
from .playback import play, progress
from .thumbnails import Thumbnails

TILE = (160, 120)
ACROSS, MAX_ROWS = 8, 120
FONT, BLACK, WHITE = cv2.FONT_HERSHEY_SIMPLEX, (0, 0, 0), (255, 255, 255)


def places(recording: Recording, config: Config, out: Path, link: float) -> tuple[int, int]:
    """Write places.csv and places.jpg; returns the numbers of places and of keyframes.

    Only keyframes that the detector linked as it ran are compared: neighbours along the way, and
    revisits.
    """
    # No loop is read, so frames that barely move may be skipped for as long as is allowed.
    pace = {"max_skip_seconds": 5 * bool(config.max_skip_seconds), "publish_interval_seconds": 3600}
    config = replace(config.updated(pace), use_colour=True, map_file="", localise_only=False)
    detector = LoopDetector(config)
    detector.wants_poses = False
    claim_folder(out, "places", ("places.csv", "places.jpg"))
    with closing(Thumbnails(out)) as thumbnails:
        for frame, outcome in play(detector, [recording]):
            if outcome.stored and not isinstance(frame.image, BovwError):
                thumbnails.add(outcome.frame.id, frame.image)
        keyframes = list(detector.store.map.keyframes.values())
        if not keyframes:
            raise BovwError(f"{recording.path} has no frame with features")
        groups = single_linkage(len(keyframes), _distances(detector.store.map, config), link)
        members: list[list[Keyframe]] = [[] for _ in range(groups.max() + 1)]
        with (out / "places.csv").open("w") as file:
            rows = csv.writer(file, lineterminator="\n")
            rows.writerow(("frame", "stamp", "place"))
            for keyframe, place in zip(keyframes, groups, strict=True):
                rows.writerow((keyframe.frame.position, stamp_text(keyframe.frame.stamp_ns), place))
                members[place].append(keyframe)
        (out / "places.jpg").write_bytes(
            cv2.imencode(".jpg", _contact_sheet(members, thumbnails))[1].data
        )
    return len(members), len(keyframes)


def _distances(known: Map, config: Config) -> dict[tuple[int, int], float]:
    held, rows = known.keyframes, {number: row for row, number in enumerate(known.keyframes)}
    links = [(a, held[n]) for a in held.values() for n in known.links[a.id] if n < a.id]
    return {
        (rows[a.id], rows[b.id]): fused_distance(
            colour_distance(a.colour, b.colour),
            feature_distance(known.features(a.id), known.features(b.id), config),
            config.colour_weight,
        )
        for a, b in progress(links, len(links), "comparing", "pair")
    }


def _contact_sheet(members: list[list[Keyframe]], thumbnails: Thumbnails) -> np.ndarray:
    """A row for each of the largest places: a label, then keyframes from all over it."""
    shown = sorted(sorted(range(len(members)), key=lambda place: -len(members[place]))[:MAX_ROWS])
    width, height = TILE
    sheet = np.full((len(shown) * (height + 6), (ACROSS + 1) * (width + 2), 3), 255, np.uint8)
    for row, place in enumerate(shown):
        top, held = row * (height + 6), members[place]
        for line, text in enumerate((f"place {place}", f"keyframes: {len(held)}")):
            cv2.putText(sheet, text, (8, top + 50 + 26 * line), FONT, 0.55, BLACK, 1, cv2.LINE_AA)
        picks = np.linspace(0, len(held) - 1, min(len(held), ACROSS)).astype(int)
        for column, keyframe in enumerate((held[pick] for pick in picks), 1):
            if thumbnail := thumbnails.get(keyframe.id):
                tile = cv2.resize(thumbnail.pixels(), TILE, interpolation=cv2.INTER_AREA)
                label = str(keyframe.frame.position)
                for colour, weight in ((BLACK, 3), (WHITE, 1)):
                    cv2.putText(tile, label, (4, 16), FONT, 0.5, colour, weight, cv2.LINE_AA)
                sheet[top : top + height, column * (width + 2) :][:, :width] = tile
    return sheet
