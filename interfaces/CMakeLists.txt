cmake_minimum_required(VERSION 3.16)
project(loop_closure_bovw_msgs)

find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(builtin_interfaces REQUIRED)
find_package(geometry_msgs REQUIRED)
find_package(std_msgs REQUIRED)

rosidl_generate_interfaces(${PROJECT_NAME}
  msg/Candidate.msg
  msg/FleetReply.msg
  msg/FleetReport.msg
  msg/Frame.msg
  msg/FrameOutcome.msg
  msg/LoopClosure.msg
  srv/SaveMap.srv
  DEPENDENCIES builtin_interfaces geometry_msgs std_msgs
)

ament_export_dependencies(rosidl_default_runtime)
ament_package()
