# `ringfuse run` needs no more libraries than the engine does, so that pip's build has it too, as ringfuse-run.
set(include_root ${PROJECT_BINARY_DIR}/include/launch)
file(MAKE_DIRECTORY ${include_root}/ringfuse)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/launch ${include_root}/ringfuse/launch SYMBOLIC)

add_library(ringfuse_supervisor STATIC
  ../../config/parse_value.cpp
  agent.cpp
  attempt.cpp
  connection.cpp
  discovery.cpp
  failure_log.cpp
  flags.cpp
  host_finder.cpp
  host_pool.cpp
  hosts.cpp
  job_files.cpp
  launcher.cpp
  probes.cpp
  process.cpp
  process_tree.cpp
  rank_monitor.cpp
  restart_policy.cpp
  run.cpp
  signal_forwarder.cpp
  signals.cpp
  stuck_connections.cpp
  terminal_input.cpp)
add_library(ringfuse::supervisor ALIAS ringfuse_supervisor)
target_include_directories(ringfuse_supervisor PUBLIC $<BUILD_INTERFACE:${include_root}>)
target_link_libraries(ringfuse_supervisor PUBLIC ringfuse::comm PRIVATE fmt::fmt)
ringfuse_configure(ringfuse_supervisor)
set_target_properties(ringfuse_supervisor PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(ringfuse_supervisor PRIVATE -Og)  # It only waits, and optimising it would lengthen the build.

add_executable(ringfuse-run main.cpp)
target_link_libraries(ringfuse-run PRIVATE ringfuse::supervisor)
target_link_options(ringfuse-run PRIVATE LINKER:--as-needed)
ringfuse_configure(ringfuse-run)
ringfuse_install(ringfuse-run bin runtime)
