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
  mpi/launcher.cpp
  mpi/mailbox.cpp
  mpi/session.cpp
  mpi/transport.cpp
  watchdog/activity.cpp
  watchdog/stall_judge.cpp
  watchdog/watchdog.cpp)
target_link_libraries(ringfuse_comm PUBLIC ringfuse::core PRIVATE MPI::MPI_CXX rt)

if(TARGET NCCL::NCCL)
  ringfuse_add_module(nccl SOURCES nccl/carrier.cpp LAYER comm VENDOR NCCL::NCCL)
endif()
