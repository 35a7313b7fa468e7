"""From messages and files to what the detector takes: images, calibration, odometry, tables."""
