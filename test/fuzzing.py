"""Seeded damage to each kind of input. A target may refuse with BovwError, and do nothing else."""

import copy
import functools
import json
import re
import shutil
import sqlite3
import zlib
from contextlib import closing, suppress
from dataclasses import replace

import bags
import cv2
import drives
import fleets
import graphs
import numpy as np
from map_support import all_rows
from support import ROOT, SECOND, SMALL, lap_images, picture

from loop_closure_bovw import BovwError, Config, LoopDetector, Sensors
from loop_closure_bovw.config.files import load_config
from loop_closure_bovw.features.pattern import SHIPPED
from loop_closure_bovw.fleet import entries, notices
from loop_closure_bovw.fleet.packing import pack, unpack
from loop_closure_bovw.fleet.shared_map import SharedMap
from loop_closure_bovw.geometry.pose import to_numbers
from loop_closure_bovw.graph.consensus import solve
from loop_closure_bovw.graph.g2o import read_g2o, write_g2o
from loop_closure_bovw.graph.graph import Graph
from loop_closure_bovw.inputs.calibration import read_calibration
from loop_closure_bovw.inputs.images import decode, eight_bit
from loop_closure_bovw.inputs.odometry import read_trajectory
from loop_closure_bovw.maps.format import SCHEMA
from loop_closure_bovw.maps.reader import read_map
from loop_closure_bovw.maps.writer import batches, create_map
from loop_closure_bovw.network.patches import BITS, Background, Identity
from loop_closure_bovw.offline.map_graph import export
from loop_closure_bovw.offline.merge import merge
from loop_closure_bovw.offline.truth import Limits, read_truth
from loop_closure_bovw.recordings.opening import open_recording

MAPS = ROOT / "test/maps/format_1"
NUMBERS = (0, -1, 1, 2, 255, 0.5, 1e-30, 1e30, 1e308, 2**31, 2**32, 2**62, -(2**63))
NUMBERS += (float("nan"), float("inf"))
WORDS = (*map(str, NUMBERS), "", "null", "true", "[]", "{}", '"a"', "[[1]]", "1" + "0" * 400)
ENCODINGS = "mono8 mono16 32FC1 bgr8 rgba16 yuyv nv12 bayer_rggb8 bayer_gbrg16 8UC4".split()  # noqa: SIM905
CALIBRATION = """image_width: 320
image_height: 240
camera_matrix: {data: [240, 0, 160, 0, 240, 120, 0, 0, 1]}
distortion_model: plumb_bob
distortion_coefficients: {data: [0.1, 0, 0, 0, 0]}
rectification_matrix: {data: [1, 0, 0, 0, 1, 0, 0, 0, 1]}
projection_matrix: {data: [240, 0, 160, 0, 0, 240, 120, 0, 0, 0, 1, 0]}
binning_x: 1
"""
TABLES = (
    "".join(f"{n}.5 {n} 0 0 0 0 0 1\n" for n in range(6)),
    "".join(f"1 0 0 {n} 0 1 0 0 0 0 1 0\n" for n in range(6)),
    "query,first,last,required\n4,0,1,1\n5,0,2,0\n",
    "0 4\n1 5\n",
)


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def broken(rng, data):
    """Bytes that are cut short, lose a part, or have a few places overwritten."""
    data, kind = bytearray(data), rng.integers(6)
    if kind < 2:
        start = rng.integers(len(data) + 1)
        del data[start : None if kind else start + pick(rng, (1, 4, 8, 32))]
    for _ in range(pick(rng, (1, 1, 3, 20)) * (kind >= 2 and len(data) > 4)):
        # Headers and indices lie at the ends.
        start = int(rng.beta(0.4, 0.6) * (len(data) - 4))
        patch = pick(rng, (rng.bytes(1), rng.bytes(4), b"\xff" * 4, b"\0" * 4, b"\xff\xff\xff\x7f"))
        data[start : start + len(patch)] = patch
    return bytes(data)


def garbled(rng, text):
    """Text in which a few numbers or words are others."""
    parts = re.split(r"([\w.-]+)", text)
    for _ in range(pick(rng, (1, 1, 2, 5)) * (len(parts) > 1)):
        parts[1 + 2 * rng.integers(len(parts) // 2)] = pick(rng, WORDS)
    return "".join(parts)


def written(rng, path, text):
    path.write_bytes(garbled(rng, text).encode() if rng.integers(4) else broken(rng, text.encode()))
    return path


def revisit(images, sensors=None, **settings):
    """Show the images twice, with room for few keyframes, so that every stage runs."""
    with LoopDetector(Config(memory_limit_megabytes=1, **settings)) as detector:
        for number, image in enumerate(2 * images):
            detector.process(image, 10 * number * SECOND, sensors)


def raw_message(rng, _folder):
    width, height = (pick(rng, (0, 1, 2, 63, 64, 65, 100, 770, 2**16, 2**31)) for _ in range(2))
    step = pick(rng, (0, 2**32 - 1, *(width * n + n % 3 for n in (1, 2, 3, 4, 6, 8))))
    size = min(max(step * height * pick(rng, (1, 1, 2)) - pick(rng, (0, 0, 1)), 0), 10**6)
    layout = height, width, pick(rng, ENCODINGS), int(rng.integers(2)), step
    data = rng.integers(256, size=size, dtype=np.uint8)
    revisit([eight_bit(decode(bags.ROS2.types["sensor_msgs/msg/Image"](None, *layout, data)))])


def compressed_message(rng, _folder):
    pixels = picture(0)[:70, :90]
    suffix = pick(rng, (".jpg", ".png", ".tiff", ".bmp", ".webp", ".ppm"))
    name = pick(rng, ("jpeg", "bayer_rggb8; png", "32FC1; compressedDepth png"))
    if suffix in (".png", ".tiff"):
        pixels = pick(rng, (pixels, pixels[..., 0], pixels[..., 0] * np.uint16(99)))
    message = bags.compressed(pixels, name, 0, suffix, rng.bytes(12 * ("Depth" in name)))
    message.data = np.frombuffer(broken(rng, message.data), np.uint8)
    revisit([eight_bit(decode(message))])


def frame(rng, _folder):
    """Odd sizes, strides and textures, with odd sensors."""
    size = [int(np.exp(rng.uniform(4.1, 7))) for _ in range(2)]
    tile = rng.integers(256, size=(pick(rng, (1, 2, 9, 500)),) * 2, dtype=np.uint8)
    tiled = np.tile(tile, (500 // len(tile), 500 // len(tile)))
    images = [cv2.resize(image, size) for image in (tiled, picture(0), picture(1))]
    images = [pick(rng, (i, i[::-1], np.asfortranarray(i), i // 128 * 255)) for i in images]
    values = [*SMALL.intrinsics, 0, 0, 0, 0]
    values[rng.integers(8)] = pick(rng, NUMBERS)
    model = pick(rng, ("plumb_bob", "equidistant"))
    camera = replace(SMALL, size=size, intrinsics=values[:4], model=model, distortion=values[4:])
    depth, pose = np.full((9, 9), float(pick(rng, NUMBERS))), np.eye(4)
    pose[rng.integers(4), rng.integers(4)] = pick(rng, NUMBERS)
    extra = (
        {"depth": depth},
        {"right": images[2], "right_calibration": camera},
        {"odom_T_body": pose},
    )
    kind = pick(rng, ("learned", "learned", "orb"))
    revisit(images, Sensors(camera, **pick(rng, extra)), features=kind, use_colour=True)


def _use_map(path):
    with read_map(path) as file:
        file.info()
    with suppress(BovwError):
        export(path, path.with_name("export"))
    with suppress(BovwError):
        merge([path, MAPS / "street.map"], path.with_name("merged.map"))
    images = [cv2.imread(str(MAPS / "revisit.jpg")), *lap_images()[:4]]
    sensors = Sensors(SMALL, odom_T_body=np.eye(4))
    revisit(images, sensors, map_file=str(path), max_features=400, use_colour=True)


def map_bytes(rng, folder):
    (folder / "a.map").write_bytes(broken(rng, (MAPS / "street.map").read_bytes()))
    _use_map(folder / "a.map")


def unsound(rng, value):
    if rng.integers(5) == 0 or not isinstance(value, bytes | str):
        return pick(rng, (*NUMBERS, None, "a", b""))
    return broken(rng, value) if isinstance(value, bytes) else garbled(rng, value)


@functools.cache
def _map_with_graph(folder):
    for frames in (range(4), range(drives.LAP, drives.LAP + 4)):
        drives.mapped(folder / "graph.map", frames, max_features=400)
    with read_map(folder / "graph.map") as file:
        return file.settings, all_rows(file.path)


def map_row(rng, folder):
    """Format 2 with one unsound value under a right checksum."""
    settings, tables = copy.deepcopy(_map_with_graph(folder.parent))
    table = pick(rng, ("keyframes", "ranges", *["vertices", "loops", "solutions"] * 2))
    row = pick(rng, tables[table])
    name = pick(rng, [name for name in row if name != SCHEMA[table][0]])
    row[name] = unsound(rng, row[name])
    content = (batch for name, rows in tables.items() for batch in batches(name, rows))
    create_map(folder / "a.map", settings, content)
    _use_map(folder / "a.map")
    frames, only = range(drives.LAP, drives.LAP + 4), bool(rng.integers(2))
    drives.mapped(folder / "a.map", frames, max_features=400, localise_only=only)


def graph_file(rng, folder):
    truth = drives.TRUTH[::5]
    loops = graphs.true_loops(truth, [(n, n + 10) for n in range(8)])
    write_g2o(folder / "a.g2o", Graph().extended(graphs.vertices(truth[:18]), loops))
    solve(read_g2o(written(rng, folder / "a.g2o", (folder / "a.g2o").read_text())), final=True)


def map_cell(rng, folder):
    """A sound database with one unsound value."""
    shutil.copy(MAPS / "street.map", folder / "a.map")
    table = pick(rng, ("settings", "sessions", "splits", "states", "ranges", *["keyframes"] * 5))
    with closing(sqlite3.connect(folder / "a.map")) as db, db, suppress(sqlite3.IntegrityError):
        rows = db.execute(f"SELECT rowid, * FROM {table}")
        row, column = pick(rng, rows.fetchall()), rng.integers(1, len(rows.description))
        value = unsound(rng, row[column])
        name = rows.description[column][0]
        db.execute(f"UPDATE {table} SET {name} = ? WHERE rowid = ?", (value, row[0]))
    _use_map(folder / "a.map")


def repacked(rng, data):
    """With damage to the bytes, to what they inflate to, or mostly to one value."""
    if (kind := rng.integers(10)) < 2:
        return zlib.compress(broken(rng, zlib.decompress(data))) if kind else broken(rng, data)
    rows = unpack(data)
    row, name = pick(rng, [(row, name) for row in rows.values() for name in row])
    value = row[name]
    if isinstance(value, bytes) and len(value) % 8 == 0 and rng.integers(2):
        numbers = np.frombuffer(value).copy()
        numbers[rng.integers(len(numbers))] = pick(rng, NUMBERS)
        row[name] = numbers.tobytes()
    else:
        row[name] = unsound(rng, value)
    return pack(rows)


@functools.cache
def _fleet():
    """The frames of two robots, and a loop between them. The second closes loops itself too."""
    settings = {"max_keyframe_overlap": 0.9, "use_colour": True, "min_loop_age_seconds": 0}
    with fleets.Site().serve() as site:
        site.robot("a", **settings).drive(range(3), depth=False)
        site.settle()
        second = site.robot("b", **settings).drive(range(drives.LAP, drives.LAP + 2))
        second.detector.new_session("b")
        second.drive(range(2))
        site.settle()
    reports, tokens = [], np.random.default_rng(0).random((12, 16, BITS), np.float32)
    for report in (report for report in site.sent if report.frame):
        entry = entries.decode(report.frame, Config())
        view = replace(entry.view, patches=Background().patches(tokens))
        reports.append(replace(report, frame=entries.encode(entry._replace(view=view))))
    return reports, notices.encode(second.loops[0])


def fleet_frame(rng, folder):
    """One unsound frame among sound ones, which match it. The map must open afterwards."""
    (reports, _), refusal = _fleet(), None
    spoilt, config = pick(rng, reports), Config(use_colour=True, memory_limit_megabytes=1)
    with LoopDetector(config.updated({"map_file": str(folder / "a.map")})) as detector:
        detector.store.take_patches_of(Identity("a network", "0"))
        shared = SharedMap(detector)
        for report in reports:
            frame = repacked(rng, report.frame) if report is spoilt else report.frame
            try:
                shared.take(replace(report, frame=frame), ())
            except BovwError as error:
                assert report is spoilt, error
                refusal = error
        shared.graph.close()
    try:
        with LoopDetector(detector.config) as again:
            waiting = SharedMap(again).notices_for("b", 99).values()
        notices.decode(notices.bundle(waiting))
    except BovwError as error:
        raise AssertionError(error) from None
    if refusal:
        raise refusal


def fleet_loop(rng, _folder):
    (loop,) = notices.decode(notices.bundle([repacked(rng, _fleet()[1])]))
    assert np.isfinite(to_numbers(loop.pose.match_T_query)).all()


def descriptor(rng, folder):
    content = json.loads(SHIPPED.read_text())
    name = pick(rng, ("boxes", "terms", "weights"))
    part = content[name][: pick(rng, (0, 1, 1000, 1000, 1000, 1000))]
    text = json.dumps(content | {name: "@"}).replace('"@"', garbled(rng, json.dumps(part)))
    (folder / "a.json").write_text(text)
    revisit([picture(0)], descriptor_file=str(folder / "a.json"))


@functools.cache
def _bag(folder, storage, compression):
    store = bags.ROS1 if storage == "ROS1" else bags.ROS2
    small = [("/image", bags.raw(picture(n)[:8, :8], seconds=n, store=store)) for n in range(5)]
    info = [("/camera_info", bags.camera_info(replace(SMALL, size=(8, 8))))] * (storage != "ROS1")
    path = folder / f"{storage}{compression}.bag"
    bags.write_bag(path, info + small, storage, compression)
    file = path if path.is_file() else next(p for p in path.iterdir() if p.suffix != ".yaml")
    return "a" + "".join(file.suffixes).removeprefix(".bag_0"), file.read_bytes()


def bag(rng, folder):
    storage = pick(rng, ("SQLITE3", "MCAP", "ROS1"))
    packings = {"ROS1": ("BZ2", "LZ4"), "MCAP": ("STORAGE", "FILE"), "SQLITE3": ("MESSAGE",)}
    name, data = _bag(folder.parent, storage, pick(rng, (None, *packings[storage])))
    (folder / name).write_bytes(broken(rng, data))
    list(open_recording(folder / name, Config()).frames())


def calibration(rng, folder):
    camera = read_calibration(written(rng, folder / "a.yaml", CALIBRATION), bool(rng.integers(2)))
    revisit(list(lap_images()[:2]), Sensors(camera))


def parameters(rng, folder):
    text = re.sub(r" *#.*\n", "", (ROOT / "config/default.yaml").read_text())
    load_config(written(rng, folder / "a.yaml", text))


def table(rng, folder):
    path = written(rng, folder / "a.txt", pick(rng, TABLES))
    with suppress(BovwError):
        read_trajectory(path)
    read_truth(path, Limits(), lambda: [n * SECOND for n in range(6)])


TARGETS = (raw_message, compressed_message, frame, map_bytes, map_cell, descriptor, bag)
TARGETS += (map_row, graph_file, calibration, parameters, table, fleet_frame, fleet_loop)


def try_case(target, seed, scratch):
    """Returns whether the input was accepted. `scratch` is a folder that cases may share."""
    folder = scratch / "case"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    try:
        target(np.random.default_rng(seed), folder)
    except BovwError:
        return False
    return True
