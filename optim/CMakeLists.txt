ringfuse_add_library(optim
  distributed_optimizer.cpp
  flat_parameters.cpp
  gradient_judge.cpp
  replica_check.cpp
  schedule.cpp
  sgd.cpp)
target_link_libraries(ringfuse_optim PUBLIC ringfuse::comm)
