"""Settings for a process that is ours alone: the command and the node, never the library."""

import os


def prepare_process() -> None:
    """Call before numpy and OpenCV are imported."""
    # A frame's work is too small to share out: threads would only burn the other cores.
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # We report bad images and videos ourselves, once.
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    # Once it has freed so large a block, glibc reuses the memory of images instead of mapping anew.
    bytes(30 * 2**20)
