# From loop_closure_server to one robot, for each FleetReport.

string run      # of that report
uint64 serial   # likewise
string link     # changes whenever the robot has to ask anew how far the server has come
string refusal  # why the robot is not admitted, or empty
string[] warnings  # for its log, such as why a frame was refused

string[] sessions
int64[] taken  # for each of them the last frame that the server has dealt with, or -1

int64[] loop_ids
uint8[] loops  # packed

string[] met     # robots with which it has closed loops
string[] joined  # robots in whose map frame it is

string anchor_session  # empty unless the robot is joined to a session that is not its own
int64 anchor           # a keyframe at or before the reference
float64[] anchor_pose  # map_T_body there, 4x4 and row-major
