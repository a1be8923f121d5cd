ringfuse_add_library(optim
  adam.cpp
  distributed_optimizer.cpp
  flat_parameters.cpp
  gradient_norm.cpp
  gradient_ranges.cpp
  gradient_reducer.cpp
  gradient_scaler.cpp
  replica_check.cpp
  schedule.cpp
  sgd.cpp
  trust_ratios.cpp
  weight_updater.cpp)
target_link_libraries(ringfuse_optim PUBLIC ringfuse::comm)
