"""Messages and bags for the tests, made with rosbags."""

import cv2
import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from loop_closure_bovw.geometry.pose import from_numbers, to_numbers

ROS2, ROS1 = get_typestore(Stores.ROS2_HUMBLE), get_typestore(Stores.ROS1_NOETIC)


def header(seconds=0.0, frame="camera", store=ROS2):
    stamp = store.types["builtin_interfaces/msg/Time"](*divmod(round(seconds * 1e9), 10**9))
    return store.types["std_msgs/msg/Header"](*[0] * (store is ROS1), stamp, frame)


def in_frame(frame, message):
    message.header.frame_id = frame
    return message


def _geometry(kind, *values):
    return ROS2.types[f"geometry_msgs/msg/{kind}"](*values)


def _rigid(kind, vector, pose):
    numbers = to_numbers(pose)
    return _geometry(kind, _geometry(vector, *numbers[:3]), _geometry("Quaternion", *numbers[3:]))


def pose_message(pose, seconds, kind="Odometry"):
    plain, stamped = _rigid("Pose", "Point", pose), header(seconds, "odom")
    unsure, zero = (
        _geometry("PoseWithCovariance", plain, np.zeros(36)),
        _geometry("Vector3", 0, 0, 0),
    )
    if kind != "Odometry":
        return _geometry(kind, stamped, plain if kind == "PoseStamped" else unsure)
    still = _geometry("TwistWithCovariance", _geometry("Twist", zero, zero), np.zeros(36))
    return ROS2.types["nav_msgs/msg/Odometry"](stamped, "base_link", unsure, still)


def transform(parent, child, pose, seconds=0.0):
    link = header(seconds, parent), child, _rigid("Transform", "Vector3", pose)
    return ROS2.types["tf2_msgs/msg/TFMessage"]([_geometry("TransformStamped", *link)])


def shifted(x, y=0.0, z=0.0):
    return from_numbers([x, y, z, 0, 0, 0, 1])


def raw(pixels, encoding="bgr8", seconds=0.0, padding=0, big=False, store=ROS2):
    ordered = pixels.astype(pixels.dtype.newbyteorder(">" if big else "<"))
    rows = np.pad(ordered.reshape(len(pixels), -1).view(np.uint8), ((0, 0), (0, padding)))
    height = len(pixels) * 2 // 3 if encoding.startswith("nv") else len(pixels)
    layout = height, pixels.shape[1], encoding, int(big), rows.shape[1], rows.ravel()
    return store.types["sensor_msgs/msg/Image"](header(seconds, store=store), *layout)


def compressed(pixels, name="png", seconds=0.0, suffix=".png", prefix=b""):
    data = np.frombuffer(prefix + cv2.imencode(suffix, pixels)[1].tobytes(), np.uint8)
    return ROS2.types["sensor_msgs/msg/CompressedImage"](header(seconds), name, data)


def camera_info(camera, seconds=0.0, baseline=0.0):
    projection = np.c_[camera.matrix, (-camera.intrinsics[0] * baseline, 0, 0)]
    matrices = (m.ravel() for m in (camera.matrix, np.eye(3), projection))
    whole = ROS2.types["sensor_msgs/msg/RegionOfInterest"](0, 0, 0, 0, False)
    return ROS2.types["sensor_msgs/msg/CameraInfo"](
        header(seconds), *camera.size[::-1], camera.model, np.zeros(5), *matrices, 0, 0, whole
    )


def write_bag(path, messages, storage="SQLITE3", compression=None):
    """`messages` are topics and messages. The storage ROS1 takes messages of that type store."""
    if storage == "ROS1":
        writer, store, serialise = rosbag1.Writer(path), ROS1, ROS1.serialize_ros1
        if compression:
            writer.set_compression(writer.CompressionFormat[compression])
        writer.chunk_threshold = 30_000
    else:
        writer = rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin[storage])
        store, serialise = ROS2, ROS2.serialize_cdr
        if compression:
            writer.set_compression(
                rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD
            )
    with writer:
        connections = {}
        for number, (topic, message) in enumerate(messages):
            kind = message.__msgtype__
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, typestore=store)
            writer.write(connections[topic], 10**15 + number, serialise(message, kind))
    return path
