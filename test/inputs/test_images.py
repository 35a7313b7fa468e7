import json
import struct
import subprocess
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from bags import compressed, raw
from hypothesis import given, settings
from hypothesis import strategies as st
from support import DATA, needs_data

from loop_closure_bovw import BovwError
from loop_closure_bovw.inputs.images import decode, eight_bit
from loop_closure_bovw.recordings.bag_files import Bag

RNG = np.random.default_rng(0)
BGR = RNG.integers(256, size=(6, 8, 3), dtype=np.uint8)
DEEP = RNG.integers(65536, size=(6, 8, 3), dtype=np.uint16)
ORDERS = ("rggb", "bggr", "gbrg", "grbg")
# Encoding, the pixels that are sent, and those that must come out.
EXACT = [
    *((name, BGR[..., 0], BGR[..., 0]) for name in ("mono8", "8UC1")),
    *((name, DEEP[..., 0], DEEP[..., 0]) for name in ("mono16", "16UC1")),
    ("32FC1", np.float32(DEEP[..., 0] / 7), np.float32(DEEP[..., 0] / 7)),
    ("8UC3", BGR, BGR),
    *(
        (f"{name}{bits}", image[..., channels], image)
        for bits, image in ((8, BGR), (16, DEEP))
        for name, channels in (
            ("bgr", [0, 1, 2]),
            ("rgb", [2, 1, 0]),
            ("bgra", [0, 1, 2, 0]),
            ("rgba", [2, 1, 0, 0]),
        )
    ),
]


@pytest.mark.parametrize(("name", "sent", "expected"), EXACT, ids=[case[0] for case in EXACT])
@pytest.mark.parametrize(("padding", "big"), [(0, False), (3, False), (5, True)])
def test_plain_encodings_with_padding_and_either_byte_order(name, sent, expected, padding, big):
    found = decode(raw(np.ascontiguousarray(sent), name, padding=padding, big=big))
    assert found.dtype == expected.dtype
    assert (found == expected).all()


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize(("bits", "kind"), [(8, np.uint8), (16, np.uint16)])
def test_bayer_mosaics_give_their_colour(order, bits, kind):
    cell = np.array([{"b": 10, "g": 90, "r": 200}[letter] for letter in order], kind).reshape(2, 2)
    assert (decode(raw(np.tile(cell, (4, 4)), f"bayer_{order}{bits}")) == (10, 90, 200)).all()


@pytest.mark.parametrize("name", ["yuv422", "uyvy", "yuv422_yuy2", "yuyv", "nv12", "nv21"])
def test_yuv_red_is_red(name):
    y, u, v = 81, 90, 240
    if name.startswith("nv"):
        pixels = np.array([[y] * 4] * 4 + [[u, v] * 2 if name == "nv12" else [v, u] * 2] * 2)
    else:
        pixels = np.tile(
            [[u, y], [v, y]] if name in ("yuv422", "uyvy") else [[y, u], [y, v]], (4, 2, 1)
        )
    found = decode(raw(np.uint8(pixels), name, padding=2))
    assert found.shape == (4, 4, 3)
    assert np.abs(found - np.array((0, 0, 255))).max() <= 2


def test_it_agrees_with_cv_bridge():
    if subprocess.run(
        ["/usr/bin/python3", "-c", "import cv_bridge"], capture_output=True
    ).returncode:
        pytest.skip("the system's Python has no cv_bridge")
    messages = [raw(np.ascontiguousarray(sent), name) for name, sent, _ in EXACT if "C" not in name]
    messages += [raw(BGR[..., 0].copy(), f"bayer_{order}8") for order in ORDERS]
    messages += [raw(DEEP[..., 0].copy(), f"bayer_{order}16") for order in ORDERS]
    messages += [raw(BGR[..., :2].copy(), "yuv422")]
    ours, requests = [decode(message) for message in messages], []
    for message, image in zip(messages, ours, strict=True):
        names = "height", "width", "encoding", "is_bigendian", "step"
        fields = {name: getattr(message, name) for name in names} | {"data": message.data.tolist()}
        requests.append((fields, f"{'bgr' if image.ndim == 3 else 'mono'}{8 * image.itemsize}"))
    script = Path(__file__).with_name("cv_bridge_reference.py")
    theirs = subprocess.check_output(
        ["/usr/bin/python3", script], input=json.dumps(requests), text=True
    )
    assert [image.tolist() for image in ours] == json.loads(theirs)


def test_compressed_images_keep_their_depth_and_colour():
    assert (decode(compressed(DEEP[..., 0], "mono16; png compressed")) == DEEP[..., 0]).all()
    assert (decode(compressed(BGR, "rgb8; png compressed bgr8")) == BGR).all()
    flat = np.full((16, 16, 3), (10, 90, 200), np.uint8)
    assert decode(compressed(flat, "jpg", suffix=".jpg")) == pytest.approx(flat, abs=3)


def test_compressed_depth_is_millimetres_or_inverse_metres():
    stored, prefix = np.array([[0, 1100, 600]], np.uint16), struct.pack("<iff", 0, 1000, 100)
    assert (decode(compressed(stored, "16UC1; compressedDepth png", prefix=prefix)) == stored).all()
    metres = decode(compressed(stored, "32FC1; compressedDepth", prefix=prefix))
    assert metres[0] == pytest.approx([np.nan, 1, 2], nan_ok=True)


@pytest.mark.parametrize("kind", [np.uint16, np.float32])
def test_a_narrow_thermal_range_is_stretched(kind):
    image = eight_bit(np.tile(np.arange(7900, 8000), (50, 1)).astype(kind))
    assert (image.dtype, image.min(), image.max()) == (np.uint8, 0, 255)


def test_values_that_are_not_finite_do_not_spoil_the_stretch():
    image = eight_bit(np.tile(np.float32([np.nan, -np.inf, 1, 2, 4]), (9, 1)))
    assert image[0].tolist() == [0, 0, 0, 85, 255]


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (replace(raw(BGR), encoding="h264"), "unknown image encoding 'h264'"),
        (replace(raw(BGR), height=7), "short buffer"),
        (replace(raw(BGR), step=1), "short buffer"),
        (replace(raw(BGR), width=0), "empty"),
        (replace(raw(BGR), width=10**5, height=10**5), "40 megapixels"),
        (compressed(np.zeros((7000, 7000), np.uint8)), "40 megapixels"),
        (replace(compressed(BGR), data=BGR.ravel()), "not JPEG, PNG"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_message_is_refused_with_its_cause(message, cause):
    with pytest.raises(BovwError, match=cause):
        decode(message)


@settings(max_examples=300)
@given(
    st.sampled_from(["mono8", "rgb16", "32FC1", "bayer_rggb8", "bayer_gbrg16", "uyvy", "nv21"]),
    *[st.integers(0, 9)] * 2,
    st.integers(0, 60),
    st.binary(max_size=400),
)
def test_any_layout_decodes_to_its_size_or_is_refused(name, height, width, step, data):
    layout = {"height": height, "width": width, "step": step, "data": np.frombuffer(data, np.uint8)}
    with suppress(BovwError):
        assert eight_bit(decode(replace(raw(BGR), encoding=name, **layout))).shape[:2] == (
            height,
            width,
        )


@given(st.sampled_from([".png", ".jpg", ".tif", ".bmp"]), st.integers(0, 2**32 - 1))
def test_a_damaged_compressed_image_decodes_or_is_refused(suffix, seed):
    message, rng = compressed(BGR, suffix=suffix), np.random.default_rng(seed)
    for _ in range(20):
        data = message.data.copy()
        data[rng.integers(len(data), size=3)] = rng.integers(256, size=3)
        with suppress(BovwError):
            assert eight_bit(decode(replace(message, data=data))).dtype == np.uint8


@needs_data
def test_every_image_in_the_real_bags_decodes():
    found = {}
    for path in (DATA / "bags").glob("*.bag"):
        bag = Bag([path])
        for topic in (name for name, kind in bag.topics.items() if kind.endswith("Image")):
            found[path.name, topic] = eight_bit(decode(next(bag.only(topic))))
    assert len(found) >= 5
    assert all(cv2.meanStdDev(image)[1].max() > 5 for image in found.values())
