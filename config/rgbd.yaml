# An RGB-D camera. Remap `depth` to the image that is registered to `image`.
/**:
  ros__parameters:
    second_image: depth
    sync_tolerance_seconds: 0.02
    depth_units_per_metre: 1000.0
