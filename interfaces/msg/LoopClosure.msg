# A verified revisit: the query image shows the place of the earlier match image.

uint8 NONE=0       # no pose
uint8 ROTATION=1   # orientation only
uint8 DIRECTION=2  # the position has length 1: never use it as a metric edge
uint8 METRIC=3     # the position is in metres

std_msgs/Header header  # that of the query image
Frame query
Frame match
uint64 loop_number      # counts this node's published loops from 0

uint8 pose_kind
string pose_reason       # why the pose is not metric, or empty
geometry_msgs/Pose pose  # match_T_query: the query camera's pose in the match camera's frame
bool in_body_frame       # the pose is between the body frames instead of the optical frames
# Row-major, translation first, metres and radians, of an error applied on the right (in the
# query frame). What the pose does not measure has the variance 1e6.
float64[36] covariance

float64 confidence  # 0 to 1, higher is surer
float64 similarity  # the inverted file's score
uint32 matches
uint32 inliers
string model        # "homography" or "epipolar"
string recogniser   # "corners", or "network", whose matches and inliers are patches
