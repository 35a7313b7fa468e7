"""Parameters of recognition itself."""

from dataclasses import dataclass

from .declare import parameter


@dataclass(frozen=True, kw_only=True)
class DetectionConfig:
    """Detection"""

    min_confidence: float = parameter(
        0.5,
        "Loops below this confidence are refused. Raise it for safety, lower it for recall.",
        (0.0, 1.0),
        live=True,
    )
    min_loop_age_seconds: float = parameter(
        3.0,
        "A keyframe of the current session cannot close a loop until it is this old "
        "and the camera has turned round or gone back.",
        (0.0, 86400.0),
        live=True,
    )
    min_inliers: int = parameter(
        8, "Fewest RANSAC inliers in a loop. Close inliers count once.", (8, 1000), live=True
    )
    check_odometry: bool = parameter(
        True,
        "Where there is odometry, refuse a loop that no plausible drift of position or heading "
        "explains. A long revisit overrules it.",
        live=True,
    )
    max_features: int = parameter(800, "Most corners kept per image.", (100, 5000))
    max_candidates: int = parameter(
        4, "Most keyframes checked by geometry per frame.", (1, 20), live=True
    )
    max_keyframe_overlap: float = parameter(
        0.3,
        "A frame is stored when it shares less than this part of its features with the "
        "keyframes it was compared to. Raise it for a denser map.",
        (0.05, 1.0),
        live=True,
    )
    max_skip_seconds: float = parameter(
        0.25,
        "While the view changes slowly, frames go unsearched for less than this much stamp time; "
        "in a revisit they repeat the last loop. 0 searches every frame.",
        (0.0, 5.0),
        live=True,
    )
    match_ratio: float = parameter(
        0.95,
        "A match must be nearer than this times the second nearest descriptor.",
        (0.5, 1.0),
        live=True,
    )
    ransac_threshold_pixels: float = parameter(
        4.5,
        "Largest distance of an inlier from the geometric model, in pixels of the working "
        "image, which has the same area for every camera.",
        (0.5, 20.0),
        live=True,
    )
    max_vertical_shift: float = parameter(
        1.0,
        "For level cameras: largest median vertical shift of the inliers, as a part of the "
        "image height. 1 is no limit.",
        (0.0, 1.0),
        live=True,
    )
    scoring: str = parameter(
        "weighted",
        "How keyframes are ranked: TF-IDF votes weighted by descriptor distance, or the exact "
        "cosine or Euclidean distance of the TF-IDF vectors.",
        choices=("weighted", "cosine", "l2"),
    )
    features: str = parameter(
        "learned",
        "Our learned binary features, or OpenCV's ORB or SIFT.",
        choices=("learned", "orb", "sift"),
    )
    descriptor_file: str = parameter(
        "", "A file from `bovw descriptor train`. Empty uses the shipped descriptor."
    )
    sift_distance: str = parameter("l2", "Distance between SIFT descriptors.", choices=("l2", "l1"))
    learn_mask: bool = parameter(
        True, "Learn and ignore what is fixed to the camera, such as a bonnet or burnt-in text."
    )
    mask_file: str = parameter(
        "",
        "An image that is black where features must be ignored. `{camera}` in the path stands "
        "for the camera's name.",
    )
    session_jump_seconds: float = parameter(
        5.0,
        "A stamp further back than this starts a new session, as do ten late frames in a row. "
        "A smaller step back is a late frame, which is dropped.",
        (0.0, 86400.0),
        live=True,
    )
    publish_interval_seconds: float = parameter(
        0.5, "Least stamp time between two published loops.", (0.0, 3600.0), live=True
    )
