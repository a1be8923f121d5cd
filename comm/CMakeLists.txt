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
  mpi/retired.cpp
  mpi/session.cpp
  mpi/transport.cpp
  watchdog/activity.cpp
  watchdog/file_use.cpp
  watchdog/file_watch.cpp
  watchdog/stall_judge.cpp
  watchdog/storage_watch.cpp
  watchdog/watchdog.cpp)
target_link_libraries(ringfuse_comm PUBLIC ringfuse::core PRIVATE MPI::MPI_CXX nlohmann_json::nlohmann_json rt)

# The C interface lives in other programs' processes, so it shows only its own names and links to as little as it can.
ringfuse_add_shared_library(ringfuse_c NAME c FILE ringfuse-c SOVERSION 1 COMPONENT runtime EXPORTS c/exports.map
  SOURCES c/boundary.cpp c/buffers.cpp c/engine_calls.cpp c/job.cpp c/request_calls.cpp c/tracer.cpp)
target_link_libraries(ringfuse_c PRIVATE ringfuse::comm fmt::fmt)
target_include_directories(ringfuse_c INTERFACE $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include/comm>)
ringfuse_install_headers(ringfuse.h)

if(TARGET NCCL::NCCL)
  ringfuse_add_module(nccl SOURCES nccl/carrier.cpp nccl/communicator.cpp LAYER comm VENDOR NCCL::NCCL)
  file(STRINGS ${NCCL_INCLUDE_DIR}/nccl.h nccl_version REGEX "define NCCL_VERSION_CODE")
  string(REGEX MATCH "[0-9]+" nccl_version "${nccl_version}")
  target_compile_definitions(ringfuse_c PRIVATE RINGFUSE_NCCL_VERSION=${nccl_version})
else()
  target_compile_definitions(ringfuse_c PRIVATE RINGFUSE_NCCL_VERSION=0)
endif()
