ringfuse_add_library(comm
  engine.cpp
  fusion_plan.cpp
  ring.cpp
  route.cpp
  staged.cpp
  topology.cpp
  world.cpp
  mpi/session.cpp)
target_link_libraries(ringfuse_comm PUBLIC ringfuse::core PRIVATE MPI::MPI_CXX)

if(TARGET NCCL::NCCL)
  ringfuse_add_module(nccl SOURCES nccl/reducer.cpp LAYER comm VENDOR NCCL::NCCL)
endif()
