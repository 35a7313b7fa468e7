/**:
  ros__parameters:

    # ---- Detection ----

    # Loops below this confidence are refused. Raise it for safety, lower it for recall. From 0
    # to 1. Can be set while running.
    min_confidence: 0.5

    # A keyframe of the current session cannot close a loop until it is this old and the camera
    # has turned round or gone back. From 0 to 86400. Can be set while running.
    min_loop_age_seconds: 3.0

    # Fewest RANSAC inliers in a loop. Close inliers count once. From 8 to 1000. Can be set
    # while running.
    min_inliers: 8

    # Where there is odometry, refuse a loop that no plausible drift of position or heading
    # explains. A long revisit overrules it. Can be set while running.
    check_odometry: true

    # Most corners kept per image. From 100 to 5000.
    max_features: 800

    # Most keyframes checked by geometry per frame. From 1 to 20. Can be set while running.
    max_candidates: 4

    # A frame is stored when it shares less than this part of its features with the keyframes it
    # was compared to. Raise it for a denser map. From 0.05 to 1. Can be set while running.
    max_keyframe_overlap: 0.3

    # While the view changes slowly, frames go unsearched for less than this much stamp time; in
    # a revisit they repeat the last loop. 0 searches every frame. From 0 to 5. Can be set while
    # running.
    max_skip_seconds: 0.25

    # A match must be nearer than this times the second nearest descriptor. From 0.5 to 1. Can
    # be set while running.
    match_ratio: 0.95

    # Largest distance of an inlier from the geometric model, in pixels of the working image,
    # which has the same area for every camera. From 0.5 to 20. Can be set while running.
    ransac_threshold_pixels: 4.5

    # For level cameras: largest median vertical shift of the inliers, as a part of the image
    # height. 1 is no limit. From 0 to 1. Can be set while running.
    max_vertical_shift: 1.0

    # How keyframes are ranked: TF-IDF votes weighted by descriptor distance, or the exact
    # cosine or Euclidean distance of the TF-IDF vectors. One of weighted, cosine, l2.
    scoring: "weighted"

    # Our learned binary features, or OpenCV's ORB or SIFT. One of learned, orb, sift.
    features: "learned"

    # A file from `bovw descriptor train`. Empty uses the shipped descriptor.
    descriptor_file: ""

    # Distance between SIFT descriptors. One of l2, l1.
    sift_distance: "l2"

    # Learn and ignore what is fixed to the camera, such as a bonnet or burnt-in text.
    learn_mask: true

    # An image that is black where features must be ignored. `{camera}` in the path stands for
    # the camera's name.
    mask_file: ""

    # A stamp further back than this starts a new session, as do ten late frames in a row. A
    # smaller step back is a late frame, which is dropped. From 0 to 86400. Can be set while
    # running.
    session_jump_seconds: 5.0

    # Least stamp time between two published loops. From 0 to 3600. Can be set while running.
    publish_interval_seconds: 0.5

    # ---- Colour ----

    # Let colour propose a candidate when features propose none that convinces.
    use_colour: false

    # c in the fused distance min(c * colour distance, feature distance). From 0.01 to 0.999.
    # Can be set while running.
    colour_weight: 0.9

    # Bins of Y in the colour signature. Few forgive shadows. From 1 to 64.
    colour_brightness_bins: 6

    # Bins of Cr, and of Cb. From 2 to 256.
    colour_chroma_bins: 64

    # Horizontal bands, so that road meets road and sky meets sky. From 1 to 16.
    colour_bands: 4

    # ---- Network ----

    # A network that also finds loops at night and in other seasons: a name on the Hugging Face
    # hub, such as facebook/dinov2-small, or a folder that holds the model. Empty is off.
    deep_model: ""

    # The ONNX Runtime execution provider that runs the network, such as cpu or cuda.
    deep_provider: "cpu"

    # ---- Pose ----

    # Scale of 16-bit depth images. Floats are always metres. From 1 to 100000.
    depth_units_per_metre: 1000.0

    # The same for TUM folders. `depth_units_per_metre` overrides it when that is given by
    # `--set`, or is not 1000. From 1 to 100000.
    tum_depth_units_per_metre: 5000.0

    # Take depth as registered to the image, even if its frame id or its CameraInfo differs.
    depth_registered: false

    # Give metric poses between the cameras' optical frames, or between the robot's body frames
    # where the mounting is known. One of camera, body.
    pose_frame: "camera"

    # The body's frame in the transforms, unless odometry names its own.
    body_frame: "base_link"

    # Take odometry from the transforms, from this frame to `body_frame`. Empty takes it from
    # the topic `odom`, or from `--odometry`.
    odom_frame: ""

    # The camera's optical frame in the body frame, as 'x y z qx qy qz qw' in metres. Empty
    # takes it from the transforms, or else from the calibration file.
    camera_mounting: ""

    # A calibration of ROS, EuRoC, Kalibr, OpenCV, ORB-SLAM or VINS, used instead of
    # camera_info. `{camera}` in the path stands for the camera's name.
    calibration_file: ""

    # The images are rectified, so a calibration's projection matrix applies. Topics with `rect`
    # in their name are taken to be.
    rectified: false

    # A hard limit for identical rooms: refuse a loop that odometry contradicts by more than
    # this part of the way travelled since, plus `drift_slack_metres`. 0 leaves only the
    # automatic check of `check_odometry`. From 0 to 1. Can be set while running.
    max_drift_fraction: 0.0

    # Contradiction that is always allowed. Without a metric pose it must cover how far apart
    # two views of one place can be. From 0 to 1000. Can be set while running.
    drift_slack_metres: 5.0

    # Largest difference between the stamps of an image and its depth or right image. 0 pairs
    # only equal stamps. From 0 to 10.
    sync_tolerance_seconds: 0.02

    # ---- Map ----

    # The map file to create or to carry on with. Empty keeps the map in memory only.
    map_file: ""

    # Find loops in `map_file` without changing it.
    localise_only: false

    # A file from `bovw map vocabulary`, or any map, whose vocabulary starts a new map.
    vocabulary_file: ""

    # Split no more words.
    freeze_vocabulary: false

    # Keep a small picture of each keyframe in the map. Without it a map holds no imagery.
    store_pictures: false

    # Memory for keyframes and their index. Past it the most redundant keyframes are forgotten.
    # From 1 to 200000.
    memory_limit_megabytes: 1000.0

    # ---- Drift correction ----

    # Run the pose graph, and publish the robot's pose in the map. Needs GTSAM.
    correct_drift: false

    # What loops may correct. `gravity` keeps the odometry's roll and pitch, and `planar` its
    # height too. Both need an odometry frame whose z points up. One of free, gravity, planar.
    motion: "free"

    # Publish `map_frame` to the odometry's frame. Off where another node does that.
    publish_transform: true

    # Publish the pose on `initialpose` on becoming localised, as for AMCL.
    seed_initial_pose: false

    # The frame of the corrected poses.
    map_frame: "map"

    # ---- Input ----

    # What is paired with each image. `auto` takes `depth` or `right/image` if there is one. One
    # of auto, none, depth, right.
    second_image: "auto"

    # Most frames taken from each camera per second of stamp time. 0 takes all. From 0 to 1000.
    # Can be set while running.
    max_rate_hz: 0.0

    # ---- Node only ----

    # Cameras that feed the map. The topics of camera `rear` are `rear/image` and so on.
    cameras: [""]

    # Of the image subscriptions. `auto` follows the publisher. One of auto, reliable,
    # best_effort.
    reliability: "auto"

    # Frames that may wait for the detector. Past it the oldest is dropped. From 1 to 1000.
    queue_size: 16

    # Process only the images whose stamps a SLAM system announces here, in a Header or any
    # message that has one.
    keyframe_topic: ""

    # Publish a side-by-side picture of each published loop on `~/match_image`.
    publish_match_images: false

    # Join the fleet of `loop_closure_server` under this name, which no other robot may have.
    # Empty works alone.
    robot_name: ""

    # Where the two stamps of each loop go for LIO-SAM. Empty switches it off.
    lio_sam_topic: "lio_loop/loop_closure_detection"
