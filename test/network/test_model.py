"""Fetching, converting and running the published model."""

import http.server
import json
import os
import shutil
import subprocess
import sys
import threading

import numpy as np
import pytest

from loop_closure_bovw import BovwError
from loop_closure_bovw.network.model import Network

# From transformers 5.27.1 on PyTorch 2.13.0: Dinov2Model's hidden_states[7] for `rings()`, through
# encoder.layer[7].norm1 without its bias and through graph.projection, at [::6, ::8, ::85].
KNOWN = [
    [0.5236, 1.56, -0.3846, 2.0359],
    [0.0629, 1.3112, -3.004, 1.0965],
    [-1.063, 2.0251, -0.5984, 0.4188],
    [-0.9219, 1.3254, 0.8265, 1.7118],
    [-1.943, 0.4322, 0.4196, 2.4705],
    [-1.7058, 1.5517, 0.0932, 2.3174],
    [-2.0103, -0.1432, 0.4854, 0.3461],
    [-1.8968, 1.8949, 0.0135, 0.5889],
    [-2.2987, 2.0904, -0.334, 0.4229],
]


def rings():
    y, x = np.indices((196, 252))
    return ((x * x + 3 * y * y + x * y) // 97 % 256).astype(np.uint8)


def error_of(*arguments):
    with pytest.raises(BovwError) as caught:
        Network(*map(str, arguments))
    assert "\n" not in str(caught.value)
    return str(caught.value)


def in_a_process(name, before="", **environment):
    """All that a program prints when it loads a model. The hub reads its variables only once."""
    code = f"""{before}
from loop_closure_bovw import BovwError
from loop_closure_bovw.network.model import Network
try:
    print(Network({name!r}).identity.fingerprint)
except BovwError as error:
    print(error)
"""
    options = {"env": os.environ | environment, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.check_output([sys.executable, "-c", code], **options).splitlines()


@pytest.fixture
def own_copy(model_folder, tmp_path):
    return shutil.copytree(model_folder, tmp_path / "model")


def test_the_graph_gives_what_transformers_gives(model):
    exact = Network(model, int8=False).tokens(rings())
    assert exact[::6, ::8, ::85].reshape(9, 4) == pytest.approx(np.array(KNOWN), abs=2e-3)
    # Rounding in 8 bits differs between processors, so only closeness can be asked.
    quick = Network(model).tokens(rings())
    assert np.mean((quick > quick.mean((0, 1))) == (exact > exact.mean((0, 1)))) > 0.9


@pytest.mark.parametrize("shape", [(64, 64), (64, 768), (768, 64), (376, 1241)])
def test_any_shape_of_image_gives_about_as_many_tokens(model, shape):
    tokens = Network(model).tokens(np.zeros(shape, np.uint8))
    assert 240 <= tokens.shape[0] * tokens.shape[1] <= 256
    assert np.isfinite(tokens).all()


def test_a_cached_model_starts_without_the_hub_and_equals_the_folder(model_folder, tmp_path):
    by_name = Network("facebook/dinov2-small").identity.fingerprint
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "empty")}
    assert in_a_process("facebook/dinov2-small", **offline) == [by_name]
    assert Network(str(model_folder)).identity.fingerprint == by_name


def test_a_damaged_cache_is_made_again(model_folder, tmp_path, caplog):
    before = Network(str(model_folder)).tokens(rings())
    (cached,) = (tmp_path / "cache/loop_closure_bovw/networks").iterdir()
    data = bytearray(cached.read_bytes())
    data[len(data) // 2] ^= 1
    cached.write_bytes(data)
    assert np.array_equal(Network(str(model_folder)).tokens(rings()), before)
    assert "is damaged" in caplog.text
    caplog.clear()
    Network(str(model_folder))
    assert caplog.text == ""


def test_a_cache_that_cannot_be_written_costs_only_time(model_folder, tmp_path, caplog):
    (tmp_path / "cache").write_text("a file in the folder's place")
    assert Network(str(model_folder)).tokens(rings()).shape == (14, 18, 256)
    assert "cannot be cached" in caplog.text


def test_each_fault_of_a_folder_is_named(own_copy):
    tensors, settings = own_copy / "model.safetensors", own_copy / "config.json"
    os.truncate(tensors, 10**6)
    assert "model.safetensors is damaged" in error_of(own_copy)
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"model_type": "vit"}))
    assert "vit model that is not supported" in error_of(own_copy)
    settings.write_text("{")
    assert "config.json is damaged" in error_of(own_copy)
    tensors.unlink()
    for path in (own_copy, settings, own_copy / "nowhere"):
        assert "must be a folder that holds config.json and model.safetensors" in error_of(path)


def test_a_flipped_bit_in_the_hubs_cache_is_noticed(model_folder, own_copy):
    tensors = own_copy / "model.safetensors"
    blob = tensors.rename(own_copy / (model_folder / tensors.name).resolve().name)
    tensors.symlink_to(blob)
    with blob.open("r+b") as file:
        file.seek(10**7)
        file.write(b"flip")
    assert "its checksum is wrong" in error_of(own_copy)


def test_a_provider_that_is_not_installed_is_refused_before_any_download():
    assert "deep_provider abacus is not in this ONNX Runtime" in error_of("some/model", "abacus")


def test_a_missing_package_is_named():
    (line,) = in_a_process("some/model", "import sys; sys.modules['onnx'] = None")
    assert "needs the package onnx," in line


@pytest.mark.parametrize(
    ("status", "expected"), [(404, "neither a folder nor a model"), (0, "could not be downloaded")]
)
def test_a_wrong_name_or_a_dead_hub_gives_one_line(status, expected, tmp_path):
    class Hub(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            if status:  # otherwise it hangs up
                self.send_response_only(status)
                self.send_header("X-Error-Code", "RepoNotFound")
                self.end_headers()

        do_GET = do_HEAD

    with http.server.HTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{hub.server_port}"
        own = {"HF_ENDPOINT": address, "HF_HOME": str(tmp_path), "no_proxy": "127.0.0.1"}
        (line,) = in_a_process("some/model", HF_HUB_ETAG_TIMEOUT="60", **own)
        hub.shutdown()
    assert expected in line
