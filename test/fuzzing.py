"""Damage to each kind of input. A target may refuse with BovwError, and do nothing else."""

import copy
import functools
import json
import re
import shutil
import sqlite3
from contextlib import closing, suppress
from dataclasses import replace

import bags
import cv2
import drives
import fleets
import graphs
import numpy as np
from damage import NUMBERS, Dice, broken, garbled, pick, repacked, spoil, unsound, written
from map_support import all_rows
from support import ROOT, SECOND, SMALL, lap_images, picture

from loop_closure_bovw import BovwError, Config, LoopDetector, Sensors
from loop_closure_bovw.config.files import load_config
from loop_closure_bovw.features.pattern import SHIPPED, load_pattern
from loop_closure_bovw.fleet import entries, notices
from loop_closure_bovw.fleet.shared_map import SharedMap
from loop_closure_bovw.geometry.pose import to_numbers
from loop_closure_bovw.graph.consensus import solve
from loop_closure_bovw.graph.g2o import read_g2o, write_g2o
from loop_closure_bovw.graph.graph import Graph
from loop_closure_bovw.inputs.calibration import read_rig
from loop_closure_bovw.inputs.images import decode, eight_bit
from loop_closure_bovw.inputs.odometry import read_trajectory
from loop_closure_bovw.inputs.tables import read_table
from loop_closure_bovw.maps.format import SCHEMA, record_row
from loop_closure_bovw.maps.reader import read_map
from loop_closure_bovw.maps.records import Notice, Origin
from loop_closure_bovw.maps.tables import TEXT_KEY
from loop_closure_bovw.maps.writer import batches, create_map
from loop_closure_bovw.network.patches import BITS, Background, Identity
from loop_closure_bovw.offline.map_graph import export
from loop_closure_bovw.offline.merge import merge
from loop_closure_bovw.offline.truth import Limits, read_truth
from loop_closure_bovw.patches.brown import PATCH, PatchSet, PatchWriter
from loop_closure_bovw.patches.evaluate import evaluate
from loop_closure_bovw.recordings.opening import open_recording

BMP_HEADER = 54  # bytes
MAPS = ROOT / "test/maps/format_1"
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


def revisit(images, sensors=None, **settings):
    """Show the images twice, with room for few keyframes, so that every stage runs."""
    with LoopDetector(Config(memory_limit_megabytes=1, **settings)) as detector:
        for number, image in enumerate(2 * images):
            detector.process(image, 10 * number * SECOND, sensors)


def raw_message(dice, _folder):
    width, height = (pick(dice, (0, 1, 2, 63, 64, 65, 100, 770, 2**16, 2**31)) for _ in range(2))
    step = pick(dice, (0, 2**32 - 1, *(width * n + n % 3 for n in (1, 2, 3, 4, 6, 8))))
    size = min(max(step * height * pick(dice, (1, 1, 2)) - pick(dice, (0, 0, 1)), 0), 10**6)
    layout = height, width, pick(dice, ENCODINGS), dice.below(2), step
    data = dice.noise(size)
    revisit([eight_bit(decode(bags.ROS2.types["sensor_msgs/msg/Image"](None, *layout, data)))])


def compressed_message(dice, _folder):
    pixels = picture(0)[:70, :90]
    suffix = pick(dice, (".jpg", ".png", ".tiff", ".bmp", ".webp", ".ppm"))
    name = pick(dice, ("jpeg", "bayer_rggb8; png", "32FC1; compressedDepth png"))
    if suffix in (".png", ".tiff"):
        pixels = pick(dice, (pixels, pixels[..., 0], pixels[..., 0] * np.uint16(99)))
    message = bags.compressed(pixels, name, 0, suffix, dice.bytes(12 * ("Depth" in name)))
    message.data = np.frombuffer(broken(dice, message.data), np.uint8)
    revisit([eight_bit(decode(message))])


def frame(dice, _folder):
    """Odd sizes, strides and textures, with odd sensors."""
    size = [int(np.exp(4.1 + 2.9 * dice.fraction())) for _ in range(2)]
    tile = dice.noise((pick(dice, (1, 2, 9, 500)),) * 2)
    tiled = np.tile(tile, (500 // len(tile), 500 // len(tile)))
    images = [cv2.resize(image, size) for image in (tiled, picture(0), picture(1))]
    images = [pick(dice, (i, i[::-1], np.asfortranarray(i), i // 128 * 255)) for i in images]
    values = [*SMALL.intrinsics, 0, 0, 0, 0]
    values[dice.below(8)] = pick(dice, NUMBERS)
    model = pick(dice, ("plumb_bob", "equidistant"))
    camera = replace(SMALL, size=size, intrinsics=values[:4], model=model, distortion=values[4:])
    depth, pose = np.full((9, 9), float(pick(dice, NUMBERS))), np.eye(4)
    pose[dice.below(4), dice.below(4)] = pick(dice, NUMBERS)
    extra = (
        {"depth": depth},
        {"right": images[2], "right_calibration": camera},
        {"odom_T_body": pose},
    )
    kind = pick(dice, ("learned", "learned", "orb"))
    revisit(images, Sensors(camera, **pick(dice, extra)), features=kind, use_colour=True)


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


def map_1_bytes(dice, folder):
    (folder / "a.map").write_bytes(broken(dice, (MAPS / "street.map").read_bytes()))
    _use_map(folder / "a.map")


@functools.cache
def _map_with_graph(folder):
    """Its bytes, its settings and its rows, of which every table has some."""
    path = folder / "graph.map"
    for frames in (range(4), range(drives.LAP, drives.LAP + 4)):
        drives.mapped(path, frames, max_features=400)
    with read_map(path) as file:
        settings, tables = file.settings, all_rows(path)
    origin = Origin(0, "token", "a", 0, 1, "b", 1, 0, np.eye(4))
    tables["origins"] = [record_row("origins", 0, origin)]
    tables["notices"] = [record_row("notices", 0, Notice(0, "b", _fleet()[1]))]
    tables["notes"].append(record_row("notes", "note", "text"))
    _write_map(folder / "full.map", settings, tables)
    return (folder / "full.map").read_bytes(), settings, tables


def _write_map(path, settings, tables):
    """With the checksums and seals that fit the rows."""
    content = (batch for name, rows in tables.items() for batch in batches(name, rows))
    create_map(path, settings, content)


def _use_map_with_graph(dice, path):
    _use_map(path)
    frames, only = range(drives.LAP, drives.LAP + 4), bool(dice.below(2))
    drives.mapped(path, frames, max_features=400, localise_only=only)


def map_2_bytes(dice, folder):
    (folder / "a.map").write_bytes(broken(dice, _map_with_graph(folder.parent)[0]))
    _use_map_with_graph(dice, folder / "a.map")


def map_2_values(dice, folder):
    """An unsound value, a wrong key or a missing row, under right checksums."""
    _, settings, tables = copy.deepcopy(_map_with_graph(folder.parent))
    table = pick(dice, (*SCHEMA, *["keyframes", "vertices", "loops", "solutions"] * 2))
    row, key = tables[table].pop(dice.below(len(tables[table]))), SCHEMA[table][0]
    values = {name: value for name, value in row.items() if name != key}
    if (kind := dice.below(10)) > 1 and values:
        spoil(dice, [values])
    elif key != TEXT_KEY:
        row[key] = pick(dice, [number for number in NUMBERS if isinstance(number, int)])
    if kind:
        tables[table].append(row | values)
    _write_map(folder / "a.map", settings, tables)
    _use_map_with_graph(dice, folder / "a.map")


def graph_file(dice, folder):
    truth = drives.TRUTH[::5]
    loops = graphs.true_loops(truth, [(n, n + 10) for n in range(8)])
    write_g2o(folder / "a.g2o", Graph().extended(graphs.vertices(truth[:18]), loops))
    solve(read_g2o(written(dice, folder / "a.g2o", (folder / "a.g2o").read_text())), final=True)


def map_1_values(dice, folder):
    """A sound database with one unsound value."""
    shutil.copy(MAPS / "street.map", folder / "a.map")
    table = pick(dice, ("settings", "sessions", "splits", "states", "ranges", *["keyframes"] * 5))
    with closing(sqlite3.connect(folder / "a.map")) as db, db, suppress(sqlite3.IntegrityError):
        rows = db.execute(f"SELECT rowid, * FROM {table}")
        row, column = pick(dice, rows.fetchall()), 1 + dice.below(len(rows.description) - 1)
        value = unsound(dice, row[column])
        name = rows.description[column][0]
        db.execute(f"UPDATE {table} SET {name} = ? WHERE rowid = ?", (value, row[0]))
    _use_map(folder / "a.map")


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


def fleet_entry(dice, _folder):
    """The decoder alone, which gets through far more cases than `fleet_frame`."""
    entries.decode(repacked(dice, pick(dice, _fleet()[0]).frame), Config())


def fleet_frame(dice, folder):
    """One unsound frame among sound ones, which match it. The map must open afterwards."""
    (reports, _), refusal = _fleet(), None
    spoilt, config = pick(dice, reports), Config(use_colour=True, memory_limit_megabytes=1)
    with LoopDetector(config.updated({"map_file": str(folder / "a.map")})) as detector:
        detector.store.take_patches_of(Identity("a network", "0"))
        shared = SharedMap(detector)
        for report in reports:
            frame = repacked(dice, report.frame) if report is spoilt else report.frame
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


def fleet_loop(dice, _folder):
    notice = _fleet()[1]
    bundled = notices.bundle([repacked(dice, notice)] if (inner := dice.below(5)) else [notice] * 2)
    for loop in notices.decode(bundled if inner else repacked(dice, bundled)):
        assert np.isfinite(to_numbers(loop.pose.match_T_query)).all()


@functools.cache
def _patch_set(folder):
    """Its files by name: two views each of six points."""
    (folder := folder / "patches").mkdir()
    writer, ids = PatchWriter(folder), np.arange(12)
    patches = np.array([picture(n // 2)[n : n + PATCH, :PATCH, 0] for n in ids])
    writer.add(patches, ids // 2, np.ones((len(ids), 5)))
    writer.finish(np.c_[ids[:-1], ids[1:]])
    return {path.name: path.read_bytes() for path in sorted(folder.iterdir())}


def patch_set(dice, folder):
    files = _patch_set(folder.parent)
    for name, data in files.items():
        (folder / name).write_bytes(data)
    path = folder / pick(dice, list(files))
    if path.suffix == ".txt":
        written(dice, path, path.read_text())
    else:
        data, end = path.read_bytes(), pick(dice, (BMP_HEADER, BMP_HEADER, 2**21))
        path.write_bytes(broken(dice, data[:end]) + data[end:])
    patches = PatchSet(folder)
    assert (patches.point_ids == read_table(folder / "info.txt").numbers([0])[:, 0]).all()
    assert len(patches.interest_points()) == len(patches)
    list(patches.batches(np.unique(patches.pairs()[0])))
    if dice.below(16) == 1:  # it takes as long as a hundred other cases
        evaluate(patches, load_pattern(""))


def descriptor(dice, folder):
    content = json.loads(SHIPPED.read_text())
    name = pick(dice, ("boxes", "terms", "weights"))
    part = content[name][: pick(dice, (0, 1, 1000, 1000, 1000, 1000))]
    text = json.dumps(content | {name: "@"}).replace('"@"', garbled(dice, json.dumps(part)))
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


def bag(dice, folder):
    storage = pick(dice, ("SQLITE3", "MCAP", "ROS1"))
    packings = {"ROS1": ("BZ2", "LZ4"), "MCAP": ("STORAGE", "FILE"), "SQLITE3": ("MESSAGE",)}
    name, data = _bag(folder.parent, storage, pick(dice, (None, *packings[storage])))
    (folder / name).write_bytes(broken(dice, data))
    list(open_recording(folder / name, Config()).frames())


def calibration(dice, folder):
    camera = read_rig(written(dice, folder / "a.yaml", CALIBRATION), bool(dice.below(2))).camera
    revisit(list(lap_images()[:2]), Sensors(camera))


def parameters(dice, folder):
    text = re.sub(r" *#.*\n", "", (ROOT / "config/default.yaml").read_text())
    load_config(written(dice, folder / "a.yaml", text))


def table(dice, folder):
    path = written(dice, folder / "a.txt", pick(dice, TABLES))
    with suppress(BovwError):
        read_trajectory(path)
    read_truth(path, Limits(), lambda: [n * SECOND for n in range(6)])


TARGETS = (raw_message, compressed_message, frame, descriptor, bag, calibration, parameters, table)
TARGETS += (map_1_bytes, map_1_values, map_2_bytes, map_2_values, graph_file, patch_set)
TARGETS += (fleet_entry, fleet_frame, fleet_loop)


def try_case(target, case, scratch):
    """Returns whether the input was accepted. `scratch` is a folder that cases may share."""
    folder = scratch / "case"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    try:
        target(Dice(case), folder)
    except BovwError:
        return False
    return True
