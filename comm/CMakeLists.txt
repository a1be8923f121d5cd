ringfuse_add_library(comm
  collectives.cpp
  dispatcher.cpp
  engine.cpp
  engine_progress.cpp
  fusion_plan.cpp
  gradient_exchange.cpp
  route.cpp
  staged.cpp
  step_clock.cpp
  timeline.cpp
  topology.cpp
  trace_file.cpp
  world.cpp
  control/negotiator.cpp
  control/sequencer.cpp
  control/signature.cpp
  control/tally.cpp
  host/carrier.cpp
  host/circle.cpp
  host/doubling.cpp
  host/movement.cpp
  host/reduction.cpp
  host/ring.cpp
  host/shared_memory.cpp
  host/window.cpp
  mpi/foreign_launch.cpp
  mpi/launcher.cpp
  mpi/mailbox.cpp
  mpi/session.cpp
  mpi/transport.cpp
  watchdog/activity.cpp
  watchdog/stall_judge.cpp
  watchdog/watchdog.cpp)
target_link_libraries(ringfuse_comm PUBLIC ringfuse::core PRIVATE MPI::MPI_CXX nlohmann_json::nlohmann_json rt)

# The C interface lives in other programs' processes, so it shows only its own names and links to as little as it can.
add_library(ringfuse_c SHARED c/boundary.cpp c/buffers.cpp c/engine_calls.cpp c/job.cpp c/request_calls.cpp c/tracer.cpp)
add_library(ringfuse::c ALIAS ringfuse_c)
target_link_libraries(ringfuse_c PRIVATE ringfuse::comm fmt::fmt)
target_include_directories(ringfuse_c INTERFACE
  $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include/comm> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_options(ringfuse_c PRIVATE
  LINKER:--as-needed LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/c/exports.map)
set_target_properties(ringfuse_c PROPERTIES
  OUTPUT_NAME ringfuse-c EXPORT_NAME c SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
  INSTALL_RPATH_USE_LINK_PATH ON)
ringfuse_configure(ringfuse_c)
install(TARGETS ringfuse_c EXPORT ringfuse LIBRARY DESTINATION lib COMPONENT runtime NAMELINK_COMPONENT development)
install(FILES ringfuse.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/ringfuse/comm COMPONENT development)

if(TARGET NCCL::NCCL)
  ringfuse_add_module(nccl SOURCES nccl/carrier.cpp LAYER comm VENDOR NCCL::NCCL)
endif()
