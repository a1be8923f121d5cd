ringfuse_add_library(optim
  adam.cpp
  distributed_optimizer.cpp
  flat_parameters.cpp
  gradient_scaler.cpp
  gradient_ranges.cpp
  replica_check.cpp
  schedule.cpp
  sgd.cpp
  trust.cpp)
target_link_libraries(ringfuse_optim PUBLIC ringfuse::comm)
