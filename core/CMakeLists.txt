ringfuse_add_library(core
  autocast.cpp
  autograd.cpp
  loadable.cpp
  memory_pool.cpp
  parameter.cpp
  shape.cpp
  tensor.cpp
  cpu/convert.cpp
  cpu/convolution.cpp
  cpu/cores.cpp
  cpu/device.cpp
  cpu/gemm.cpp
  cpu/loss.cpp
  cpu/matrix.cpp
  cpu/onednn.cpp
  cpu/pooling.cpp
  cpu/simd.cpp
  cpu/update.cpp
  data/dataset.cpp
  data/idx_dataset.cpp
  data/loader.cpp
  data/sampler.cpp
  data/synthetic.cpp
  io/file.cpp
  io/fingerprint.cpp
  io/idx.cpp
  io/safetensors.cpp
  ops/elementwise.cpp
  ops/image.cpp
  ops/linear.cpp
  ops/loss.cpp)
target_link_libraries(ringfuse_core PRIVATE
  nlohmann_json::nlohmann_json OneDNN::OneDNN OpenMP::OpenMP_CXX XXHash::XXHash ZLIB::ZLIB ${CMAKE_DL_LIBS})

if(RINGFUSE_CUDA_FOUND)
  add_subdirectory(cuda)
endif()
