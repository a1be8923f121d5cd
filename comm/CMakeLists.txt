ringfuse_add_library(comm
  activity.cpp
  collective.cpp
  topology.cpp
  world.cpp
  backends/host/adasum.cpp
  backends/host/data_movement.cpp
  backends/host/doubling.cpp
  backends/host/host_backend.cpp
  backends/host/reduction.cpp
  backends/host/ring.cpp
  backends/host/ring_group.cpp
  backends/host/shared_memory.cpp
  backends/host/shared_memory_all_reduce.cpp
  backends/mpi/deferred_free.cpp
  backends/mpi/finalize_hook.cpp
  backends/mpi/launcher_mismatch.cpp
  backends/mpi/launcher.cpp
  backends/mpi/mailbox.cpp
  backends/mpi/session.cpp
  backends/mpi/transport.cpp
  backends/set_backends.cpp
  backends/staged_backend.cpp
  buckets/bucket_plan.cpp
  buckets/collective_queue.cpp
  buckets/gradient_exchange.cpp
  engine/collectives.cpp
  engine/dispatcher.cpp
  engine/engine.cpp
  engine/engine_groups.cpp
  engine/gpu_transport.cpp
  engine/progress_loop.cpp
  groups/call_check.cpp
  groups/communicator.cpp
  groups/communicators.cpp
  groups/group_calls.cpp
  groups/group_operation.cpp
  groups/groups.cpp
  groups/late_members.cpp
  groups/member_statuses.cpp
  groups/transfer_matcher.cpp
  negotiation/negotiator.cpp
  negotiation/sequencer.cpp
  negotiation/signature.cpp
  negotiation/submission_table.cpp
  profile/core_wait.cpp
  profile/json_text.cpp
  profile/measurement.cpp
  profile/step_clock.cpp
  profile/timeline.cpp
  profile/trace_file.cpp
  profile/transfer_log.cpp
  recording/core_meter.cpp
  recording/job_timeline.cpp
  recording/link_probe.cpp
  recording/step_profiler.cpp
  recording/step_recorder.cpp
  recording/study_run.cpp
  watchdog/io_counters.cpp
  watchdog/io_monitor.cpp
  watchdog/job_record.cpp
  watchdog/stall_detector.cpp
  watchdog/storage_watch.cpp
  watchdog/watchdog.cpp)
target_link_libraries(ringfuse_comm PUBLIC ringfuse::core PRIVATE MPI::MPI_CXX rt)

# The C interface lives in other programs' processes, so it shows only its own names and links to as little as it can.
ringfuse_add_shared_library(ringfuse_c NAME c FILE ringfuse-c SOVERSION 1 COMPONENT runtime EXPORTS c/exports.map
  SOURCES c/errors.cpp c/buffers.cpp c/engine_calls.cpp c/context.cpp c/group_requests.cpp c/request_calls.cpp
  c/step_calls.cpp c/step_tracker.cpp c/tracer.cpp)
target_link_libraries(ringfuse_c PRIVATE ringfuse::comm fmt::fmt)
target_include_directories(ringfuse_c INTERFACE $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include/comm>)
ringfuse_install_headers(ringfuse.h)

if(TARGET NCCL::NCCL)
  ringfuse_add_module(nccl SOURCES backends/nccl/nccl_backend.cpp backends/nccl/communicator.cpp LAYER comm VENDOR NCCL::NCCL)
  file(STRINGS ${NCCL_INCLUDE_DIR}/nccl.h nccl_version REGEX "define NCCL_VERSION_CODE")
  string(REGEX MATCH "[0-9]+" nccl_version "${nccl_version}")
  target_compile_definitions(ringfuse_c PRIVATE RINGFUSE_NCCL_VERSION=${nccl_version})
else()
  target_compile_definitions(ringfuse_c PRIVATE RINGFUSE_NCCL_VERSION=0)
endif()
