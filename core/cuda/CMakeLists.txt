# The runtime is linked in, so this module needs only the driver, and cannot clash with another runtime in the process.
set(engine_sources device.cpp engine_launcher.cpp stream.cpp)
if(RINGFUSE_ENGINE_ONLY)
  ringfuse_add_module(cuda SOURCES ${engine_sources} KERNELS repack.cu LAYER core VENDOR CUDA::cudart_static)
  return()
elseif(RINGFUSE_TESTS)
  ringfuse_add_module_objects(engine_cuda SOURCES ${engine_sources} LAYER core VENDOR CUDA::cudart_static)
endif()

set(kernels
  attention.cu batch_norm.cu elementwise.cu embedding.cu gather.cu group_norm.cu inference.cu layer_norm.cu loss.cu
  lstm.cu map.cu matrix.cu pooling.cu reduce.cu repack.cu rotary.cu softmax.cu strided_copy.cu swiglu.cu update.cu)
list(TRANSFORM kernels PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
set_property(GLOBAL PROPERTY RINGFUSE_CUDA_KERNELS ${kernels})

ringfuse_add_module(cuda
  SOURCES attention.cpp dense.cpp device.cpp full_launcher.cpp inference.cpp lstm.cpp stream.cpp unfused_attention.cpp
  KERNELS ${kernels} LAYER core VENDOR CUDA::cudart_static)

if(TARGET CUDA::cublasLt)
  ringfuse_add_module(cublas SOURCES cublas.cpp LAYER core VENDOR CUDA::cublasLt)
else()
  message(NOTICE "cuBLAS was not found in the CUDA toolkit, so its module is not built.")
endif()
if(NOT TARGET cuDNN::cuDNN)
  return()
endif()
ringfuse_add_module(cudnn SOURCES cudnn.cpp cudnn_convolution.cpp cudnn_plans.cpp LAYER core VENDOR cuDNN::cuDNN)

# The tests' emulator links these objects without the frontend, so they are made in any case.
ringfuse_add_module_objects(attention SOURCES cudnn_attention.cpp cudnn_plans.cpp LAYER core VENDOR cuDNN::cuDNN)
if(TARGET cuDNN::frontend AND NOT RINGFUSE_SANITIZE)
  add_library(ringfuse_cudnn_frontend OBJECT cudnn_frontend.cpp)
  target_include_directories(ringfuse_cudnn_frontend PRIVATE
    $<TARGET_PROPERTY:ringfuse_core,INTERFACE_INCLUDE_DIRECTORIES>)
  target_link_libraries(ringfuse_cudnn_frontend PUBLIC cuDNN::frontend)
  set_target_properties(ringfuse_cudnn_frontend PROPERTIES CXX_VISIBILITY_PRESET hidden)
  ringfuse_configure(ringfuse_cudnn_frontend)
  target_compile_options(ringfuse_cudnn_frontend PRIVATE -Og)  # It only launches, and takes minutes to optimise.
  ringfuse_build_module(attention cuDNN::cuDNN)
  target_link_libraries(ringfuse_attention PRIVATE ringfuse_cudnn_frontend)
endif()
