ringfuse_add_library(models
  catalog.cpp
  cnn.cpp
  gpt.cpp
  lstm.cpp
  mlp.cpp
  module.cpp
  parameter_counter.cpp
  resnet.cpp
  weights.cpp
  layers/conv2d.cpp
  layers/linear.cpp
  layers/norm.cpp)
target_link_libraries(ringfuse_models PUBLIC ringfuse::core)
ringfuse_install_headers(blueprint.hpp module.hpp layers/conv2d.hpp layers/linear.hpp layers/norm.hpp)
