set(kernels
  attention.cu batch_norm.cu elementwise.cu embedding.cu layer_norm.cu loss.cu lstm.cu matrix.cu pooling.cu repack.cu
  update.cu)
list(TRANSFORM kernels PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
set_property(GLOBAL PROPERTY RINGFUSE_CUDA_KERNELS ${kernels})

# The runtime is linked in, so this module needs only the driver, and cannot clash with another runtime in the process.
ringfuse_add_module(cuda SOURCES dense.cpp device.cpp sequence.cpp stream.cpp KERNELS ${kernels}
  LAYER core VENDOR CUDA::cudart_static)

if(TARGET CUDA::cublasLt)
  ringfuse_add_module(cublas SOURCES cublas.cpp LAYER core VENDOR CUDA::cublasLt)
else()
  message(NOTICE "cuBLAS was not found in the CUDA toolkit, so its module is not built.")
endif()
if(TARGET cuDNN::cuDNN)
  ringfuse_add_module(cudnn SOURCES cudnn.cpp LAYER core VENDOR cuDNN::cuDNN)
endif()
