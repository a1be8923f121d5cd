ringfuse_add_library(models
  catalog.cpp
  cnn.cpp
  config_file.cpp
  decoder.cpp
  gpt.cpp
  lstm.cpp
  mlp.cpp
  module.cpp
  parameter_counter.cpp
  read_tensor.cpp
  resnet.cpp
  saved_model.cpp
  skip_init.cpp
  transformers_config.cpp
  transformers_names.cpp
  unet.cpp
  weight_file.cpp
  weight_file_config.cpp
  weights.cpp
  weights_path.cpp
  layers/conv2d.cpp
  layers/linear.cpp
  layers/norm.cpp)
target_link_libraries(ringfuse_models PUBLIC ringfuse::core PRIVATE nlohmann_json::nlohmann_json)
ringfuse_install_headers(blueprint.hpp module.hpp layers/conv2d.hpp layers/linear.hpp layers/norm.hpp)
