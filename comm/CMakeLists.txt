ringfuse_add_library(comm
  engine.cpp
  fusion_plan.cpp
  ring.cpp
  topology.cpp
  world.cpp
  mpi/session.cpp)
target_link_libraries(ringfuse_comm PUBLIC ringfuse::core PRIVATE MPI::MPI_CXX)
