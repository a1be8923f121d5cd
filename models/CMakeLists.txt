ringfuse_add_library(models
  catalog.cpp
  cnn.cpp
  mlp.cpp
  module.cpp
  weights.cpp
  layers/conv2d.cpp
  layers/linear.cpp)
target_link_libraries(ringfuse_models PUBLIC ringfuse::core)
