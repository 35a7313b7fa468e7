# A triggered stereo pair. Remap `right/image` and `right/camera_info` too.
/**:
  ros__parameters:
    second_image: right
    sync_tolerance_seconds: 0.0
