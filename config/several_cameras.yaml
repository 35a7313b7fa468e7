# Two cameras in one map, on front/image and rear/image, each with its own camera_info.
/**:
  ros__parameters:
    cameras: [front, rear]
    pose_frame: body
    max_rate_hz: 10.0
