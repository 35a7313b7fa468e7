"""Writes the source of a package `tf2_msgs` into a folder, for the test environment.

PyPI's builds of ROS 2 lack it. Its one message is printed from rosbags' type definitions, and the
build files are those of our own messages.
"""

import re
import sys
from pathlib import Path

from rosbags.typesys import Stores, get_typestore

folder = Path(sys.argv[1])
(folder / "msg").mkdir(parents=True, exist_ok=True)
definition, _ = get_typestore(Stores.ROS2_JAZZY).generate_msgdef(
    "tf2_msgs/msg/TFMessage", ros_version=2
)
(folder / "msg/TFMessage.msg").write_text(definition.partition("=====")[0])
for name in ("CMakeLists.txt", "package.xml", "pyproject.toml"):
    text = (Path(__file__).parents[1] / "interfaces" / name).read_text()
    text = re.sub(r"(  (msg|srv)/.*\n)+", "  msg/TFMessage.msg\n", text)
    (folder / name).write_text(text.replace("loop_closure_bovw_msgs", "tf2_msgs"))
