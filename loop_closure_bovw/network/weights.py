"""A model's weights, from the hub or a folder, converted once and cached."""

import hashlib
import json
import logging
import math
import os
import tempfile
import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from huggingface_hub import (
    errors,
    get_hf_file_metadata,
    hf_hub_download,
    hf_hub_url,
    try_to_load_from_cache,
)
from safetensors import SafetensorError
from safetensors.numpy import load

from ..errors import BovwError
from .graph import POSITIONS, transformer_graph
from .patches import PATCH

# Raise it when the graph or the patches change so that stored patches no longer match new ones.
RECIPE = 1
FILES = "config.json", "model.safetensors"

_log = logging.getLogger(__name__)


class Converted(NamedTuple):
    graph: bytes  # ONNX
    positions: np.ndarray  # (side, side, width) float32, the position embeddings as trained
    fingerprint: str  # equal for models whose patches match, whatever they are called


def converted_model(name: str, int8: bool) -> Converted:
    """The model that `deep_model` names. Once it is cached, the hub is not asked again."""
    folder = Path(name).expanduser()
    local = _folder_files(folder) if folder.exists() or name.startswith(("/", ".", "~")) else None
    source = [(p.resolve(), p.stat().st_size, p.stat().st_mtime_ns) for p in local or ()] or name
    key = hashlib.sha256(repr((source, int8, RECIPE)).encode()).hexdigest()[:32]
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    cached = home / "loop_closure_bovw" / "networks" / f"{key}.npz"
    try:
        with cached.open("rb") as file, np.load(file) as saved:  # a zip file checks its own sums
            return Converted(
                saved["graph"].tobytes(), saved["positions"], str(saved["fingerprint"])
            )
    except (FileNotFoundError, NotADirectoryError):
        pass
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        _log.warning("The cached network %s is damaged. Converting it again.", cached)
    model = _convert(name, *(local or hub_files(name)), int8=int8)
    try:
        _save(model, cached)
        _log.warning("Converted the network %s, and cached it as %s.", name, cached)
    except OSError as error:
        _log.warning(
            "The network will be converted at every start, as it cannot be cached: %s", error
        )
    return model


def _folder_files(folder: Path) -> list[Path]:
    if not all((folder / file).is_file() for file in FILES):
        raise BovwError(f"deep_model {folder} must be a folder that holds {' and '.join(FILES)}.")
    return [folder / file for file in FILES]


def hub_files(name: str) -> list[Path]:
    """The model's FILES in the hub's own cache. On a terminal, a download shows its progress."""

    def fetched(file: str) -> Path:
        if isinstance(kept := try_to_load_from_cache(name, file), str):
            return Path(kept)
        # This fails at once without a network, where the download would retry for half a minute.
        size = get_hf_file_metadata(hf_hub_url(name, file)).size or 0
        if file == FILES[1]:
            _log.warning("Downloading %s, %.0f MB. This is done once.", name, size / 1e6)
        return Path(hf_hub_download(name, file))

    try:
        settings = fetched(FILES[0])
        _architecture(name, settings)  # before the weights, which may be gigabytes
        return [settings, fetched(FILES[1])]
    except BovwError:
        raise
    except Exception as error:  # the client lets the errors of its HTTP library through
        status = getattr(getattr(error, "response", None), "status_code", 0)
        if status in (401, 403, 404) or isinstance(error, errors.HFValidationError):
            raise BovwError(
                f"deep_model {name} is neither a folder nor a model that the Hugging Face hub "
                "gives out with safetensors weights. Try facebook/dinov2-small."
            ) from None
        raise BovwError(
            f"deep_model {name} could not be downloaded from the Hugging Face hub "
            f"({type(error).__name__}). Without a network, name a folder that holds "
            f"{' and '.join(FILES)}."
        ) from None


def _architecture(name: str, settings: Path) -> tuple[int, float]:
    """The number of attention heads, and the epsilon of the normalisations."""
    try:
        about = json.loads(settings.read_bytes())
        kind = [about.get(key) for key in ("model_type", "patch_size", "hidden_act")]
        if kind != ["dinov2", PATCH, "gelu"] or about.get("use_swiglu_ffn"):
            raise BovwError(
                f"deep_model {name} is a kind of {kind[0]} model that is not supported. "
                "Use facebook/dinov2-small, or a model built like it."
            )
        return int(about["num_attention_heads"]), float(about["layer_norm_eps"])
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise _damaged(settings, error) from None


def _convert(name: str, settings: Path, tensors: Path, *, int8: bool) -> Converted:
    heads, epsilon = _architecture(name, settings)
    try:
        data = tensors.read_bytes()
        digest, stored_as = hashlib.sha256(data).hexdigest(), tensors.resolve().name
        if len(stored_as) == len(digest) and stored_as != digest:  # as the hub's cache names it
            raise ValueError("its checksum is wrong")
        weights = {key: value.astype(np.float32) for key, value in load(data).items()}
        if not all(np.isfinite(value).all() for value in weights.values()):
            raise ValueError("some weights are not numbers")
        positions = weights[POSITIONS][0, 1:]
        positions = positions.reshape(math.isqrt(len(positions)), -1, positions.shape[1])
        graph = transformer_graph(weights, heads, epsilon, int8)
    except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
        raise _damaged(tensors.resolve(), error) from None
    return Converted(graph, positions, f"{digest[:16]}-{RECIPE}")


def _damaged(path: Path, error: Exception) -> BovwError:
    cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
    return BovwError(f"The model's file {path} is damaged ({cause}). Delete it and fetch it again.")


def _save(model: Converted, path: Path) -> None:
    """The file appears whole or not at all, even if several processes start at once."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        whole, graph = Path(scratch, path.name), np.frombuffer(model.graph, np.uint8)
        np.savez(whole, graph=graph, positions=model.positions, fingerprint=model.fingerprint)
        whole.replace(path)
