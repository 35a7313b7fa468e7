"""Calibration files of ROS, EuRoC, Kalibr, OpenCV, ORB-SLAM and VINS."""

import logging
import re
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import cv2
import numpy as np

from ..config import Config
from ..config.text import OPENCV_HEADER, read_text, read_yaml
from ..errors import BovwError
from ..geometry.camera import Camera, UnknownLensError
from ..geometry.pose import inverse, transform
from .camera_info import from_camera_info, is_rectified
from .topics import plain_name

MAX_BYTES = 2_000_000
TAKEN = (
    "Taken are ROS's calibration YAML (ost.yaml), EuRoC's sensor.yaml, a Kalibr camchain, and "
    "the YAML or XML files of OpenCV, ORB-SLAM and VINS"
)
_MATRIX_NAMES = ("camera_matrix", "cameramatrix", "k")
_LENS_NAMES = ("distortion_coefficients", "dist_coeffs", "distcoeffs", "dist_coeff", "d")
log = logging.getLogger(__name__)

Content = dict[str, Any]  # by names in lower case


@dataclass(frozen=True)
class Rig:
    """What a calibration file says. Only some formats have more than the camera."""

    camera: Camera | None = None
    right: Camera | None = None
    body_T_camera: np.ndarray | None = None  # the body is the IMU
    right_topic: str = ""
    fault: str = ""  # why there is no camera, as for Sensors


def configured_rig(config: Config, camera: str = "", topic: str = "") -> Rig | None:
    """What `calibration_file` holds, if that is set."""
    path = config.calibration_file.replace("{camera}", camera)
    return read_rig(Path(path).expanduser(), is_rectified(topic, config), topic) if path else None


def read_rig(path: Path, rectified: bool = False, topic: str = "") -> Rig:
    """`topic` chooses among the cameras of a Kalibr file."""
    content = _content(path)
    try:
        if "cam0" in content:
            return _kalibr(content, path, topic)
        if "intrinsics" in content:
            body_T_camera = _pose(content["t_bs"]) if "t_bs" in content else None
            return Rig(_kalibr_camera(content, body_T_camera), body_T_camera=body_T_camera)
        if "camera.fx" in content or "camera1.fx" in content:
            return _orb_slam(content, rectified)
        if "projection_parameters" in content or "cam0_calib" in content:
            return _vins(content, path)
        if any(name in content for name in _MATRIX_NAMES):
            return Rig(_ros_or_opencv(content, rectified))
    except UnknownLensError as error:
        return Rig(fault=f"The lens model is not supported. {path}: {error}.")
    except KeyError as error:
        raise BovwError(f"{path} is not a whole camera calibration: it has no {error}") from None
    except (BovwError, ValueError, TypeError, IndexError, AttributeError, OverflowError) as error:
        raise BovwError(f"{path}: {error}") from None
    raise BovwError(f"{path} is not a camera calibration of a known format. {TAKEN}.")


def _content(path: Path) -> Content:
    """OpenCV's dialect is not YAML. EuRoC and Kalibr files are, even under OpenCV's first line."""
    text = read_text(path, MAX_BYTES)
    is_opencv = re.search(rf"{OPENCV_HEADER}|\A\s*<\?xml|!!opencv-matrix", text)
    try:
        if not is_opencv or re.search(r"^\s*intrinsics\s*:", text, re.MULTILINE | re.IGNORECASE):
            return _lower(read_yaml(path))
        text = re.sub(OPENCV_HEADER, "", text).lstrip()
        text = text if text.startswith("<") else f"%YAML:1.0\n{text}"
        storage = cv2.FileStorage(text, cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        return _lower(_plain(storage.root()))
    except BovwError as error:
        raise BovwError(f"{error}. {TAKEN}.") from None
    except (cv2.error, SystemError, AttributeError):
        raise BovwError(f"OpenCV cannot read {path}. {TAKEN}.") from None


def _plain(node: Any) -> Any:
    """An OpenCV FileNode as dictionaries, lists, texts and numbers."""
    if node.isMap():
        return {name: _plain(node.getNode(name)) for name in node.keys()}  # noqa: SIM118
    if node.isSeq():
        return [_plain(node.at(n)) for n in range(node.size())]
    return node.string() if node.isString() else node.real()


def _lower(content: dict[Any, Any]) -> Content:
    return {str(name).lower(): value for name, value in content.items()}


def _numbers(entry: Any) -> tuple[float, ...]:
    return tuple(np.array(entry["data"] if isinstance(entry, dict) else entry, float).ravel())


def _pose(entry: Any) -> np.ndarray:
    pose = np.reshape(_numbers(entry), (4, 4))
    if not np.isfinite(pose).all() or abs(np.linalg.det(pose[:3, :3]) - 1) > 0.01:
        raise ValueError("a transform in it is not a rotation and a translation")
    return pose


def _placed(camera: Camera, rig_T_camera: np.ndarray | None) -> Camera:
    place = np.eye(4) if rig_T_camera is None else rig_T_camera
    return replace(camera, rig_T_camera=tuple(place.ravel()))


def _kalibr_camera(entry: Content, rig_T_camera: np.ndarray | None) -> Camera:
    """EuRoC's sensor.yaml has nearly the same entries."""
    if str(entry.get("camera_model", "pinhole")).lower() != "pinhole":
        raise UnknownLensError(f"camera_model is {entry['camera_model']!r}; known is pinhole")
    lens = entry["distortion_coeffs" if "distortion_coeffs" in entry else "distortion_coefficients"]
    size, model = tuple(entry["resolution"]), str(entry["distortion_model"])
    return _placed(Camera(size, _numbers(entry["intrinsics"]), model, _numbers(lens)), rig_T_camera)


def _kalibr(content: Content, path: Path, topic: str) -> Rig:
    """The camera that lists the topic, and the next one as its right camera."""
    entries = [_lower(content[name]) for name in sorted(content) if re.fullmatch(r"cam\d", name)]
    topics = [str(entry.get("rostopic", "")) for entry in entries]
    listed = [n for n, name in enumerate(topics) if topic and plain_name(name) == plain_name(topic)]
    if topic and not listed and len(entries) > 1:
        log.warning("No camera in %s has the rostopic %s, so cam0 is used.", path, topic)
    number = listed[0] if listed else 0
    left, *others = entries[number:]
    body_T_camera = _imu_T_camera(left)
    rig = Rig(_kalibr_camera(left, None), body_T_camera=body_T_camera)
    for right in others[:1]:
        if "t_cn_cnm1" in right:
            left_T_right = inverse(_pose(right["t_cn_cnm1"]))
        elif body_T_camera is not None and (body_T_right := _imu_T_camera(right)) is not None:
            left_T_right = inverse(body_T_camera) @ body_T_right
        else:
            break
        return replace(
            rig, right=_kalibr_camera(right, left_T_right), right_topic=topics[number + 1]
        )
    return rig


def _imu_T_camera(entry: Content) -> np.ndarray | None:
    if "t_cam_imu" in entry:
        return inverse(_pose(entry["t_cam_imu"]))
    return _pose(entry["t_imu_cam"]) if "t_imu_cam" in entry else None  # as OpenVINS has it


def _ros_or_opencv(content: Content, rectified: bool) -> Camera | None:
    lens = next((_numbers(content[name]) for name in _LENS_NAMES if name in content), ())
    # OpenCV's files name no model, but its calibration sample marks a fisheye.
    usual = "equidistant" if content.get("fisheye_model") else ""
    roi = {"x_offset": 0, "y_offset": 0, "width": 0, "height": 0} | content.get("roi", {})
    info = SimpleNamespace(
        width=int(content["image_width"]),
        height=int(content["image_height"]),
        distortion_model=str(content.get("distortion_model", usual)),
        k=next(_numbers(content[name]) for name in _MATRIX_NAMES if name in content),
        d=lens,
        r=_numbers(content.get("rectification_matrix", [0] * 9)),
        p=_numbers(content.get("projection_matrix", [0] * 12)),
        binning_x=content.get("binning_x", 1),
        binning_y=content.get("binning_y", 1),
        roi=SimpleNamespace(**roi),
    )
    return from_camera_info(info, rectified)


def _orb_slam(content: Content, rectified: bool) -> Rig:
    imu = next((_pose(content[name]) for name in ("imu.t_b_c1", "tbc") if name in content), None)
    if "left.k" in content:  # ORB-SLAM2 rectifies the images itself, by these entries
        names = {"width": "image_width", "height": "image_height", "k": "k", "d": "d"}
        names |= {"r": "rectification_matrix", "p": "projection_matrix"}
        sides = (
            {ours: content[f"{s}.{name}"] for name, ours in names.items()}
            for s in ("left", "right")
        )
        return Rig(_ros_or_opencv(next(sides), rectified), _ros_or_opencv(next(sides), rectified))

    def camera(prefix: str) -> Camera:
        is_fisheye = str(content.get("camera.type")).lower() == "kannalabrandt8"
        terms = ("k1", "k2", "k3", "k4") if is_fisheye else ("k1", "k2", "p1", "p2", "k3")
        return Camera(
            (content["camera.width"], content["camera.height"]),
            tuple(content[f"{prefix}.{name}"] for name in ("fx", "fy", "cx", "cy")),
            "equidistant" if is_fisheye else "plumb_bob",
            tuple(content.get(f"{prefix}.{name}", 0) for name in terms),
        )

    left, right = camera("camera1" if "camera1.fx" in content else "camera"), None
    baseline = content.get("stereo.b") or content.get("camera.bf", 0) / left.intrinsics[0]
    if "stereo.t_c1_c2" in content:
        right = _placed(camera("camera2"), _pose(content["stereo.t_c1_c2"]))
    elif baseline and not {"depthmapfactor", "rgbd.depthmapfactor"} & content.keys():
        right = _placed(left, transform(np.eye(3), np.array([baseline, 0, 0])))
    return Rig(left, right, imu)


def _vins(content: Content, path: Path) -> Rig:
    """VINS-Mono's file holds the camera. VINS-Fusion's names a file for each."""
    if "cam0_calib" not in content:
        if "extrinsicrotation" not in content:
            return Rig(_vins_camera(content))
        turn = np.reshape(_numbers(content["extrinsicrotation"]), (3, 3))
        imu = transform(turn, np.array(_numbers(content["extrinsictranslation"])))
        return Rig(_vins_camera(content), body_T_camera=_pose(imu))

    def camera(n: int) -> Camera:
        found = _vins_camera(_content(path.parent / content[f"cam{n}_calib"]))
        return _placed(found, _pose(content[f"body_t_cam{n}"]))

    right = camera(1) if {"cam1_calib", "body_t_cam1"} <= content.keys() else None
    return Rig(camera(0), right, _pose(content["body_t_cam0"]), content.get("image1_topic", ""))


def _vins_camera(content: Content) -> Camera:
    size, model = (content["image_width"], content["image_height"]), content["model_type"].lower()
    values = content["projection_parameters"] | content.get("distortion_parameters", {})
    if model == "pinhole":
        numbers = tuple(values[name] for name in ("fx", "fy", "cx", "cy", "k1", "k2", "p1", "p2"))
        return Camera(size, numbers[:4], "plumb_bob", numbers[4:])
    if model == "kannala_brandt":
        numbers = tuple(values[name] for name in ("mu", "mv", "u0", "v0", "k2", "k3", "k4", "k5"))
        return Camera(size, numbers[:4], "equidistant", numbers[4:])
    raise UnknownLensError(f"model_type is {model!r}; known are PINHOLE and KANNALA_BRANDT")
