# One image that the detector has seen.

builtin_interfaces/Time stamp  # the image's own stamp, untouched: join on this
string frame_id                # the camera's optical frame
uint64 keyframe_id             # never reused within a map; every processed frame gets one
uint32 session
string robot                   # its robot_name; the two numbers above are that robot's own
