find_package(Boost 1.71 CONFIG REQUIRED COMPONENTS context)

set(emulated_modules ${PROJECT_BINARY_DIR}/emulated)
set(emulated_modules ${emulated_modules} PARENT_SCOPE)

add_library(emulator SHARED
  audit.cpp blocks.cpp convolution.cpp cublas.cpp cudnn.cpp machine.cpp memory.cpp nccl.cpp streams.cpp)
target_include_directories(emulator PUBLIC
  ${PROJECT_SOURCE_DIR}/tests $<TARGET_PROPERTY:ringfuse_core,INTERFACE_INCLUDE_DIRECTORIES>)
target_include_directories(emulator SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS} ${CUDNN_INCLUDE_DIR} ${NCCL_INCLUDE_DIR})
target_link_libraries(emulator PRIVATE Boost::context ${CMAKE_DL_LIBS})
target_compile_options(emulator PRIVATE -fopenmp-simd)
set_target_properties(emulator PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${emulated_modules} UNITY_BUILD OFF)
ringfuse_configure(emulator)

# The product's own objects, and its kernels compiled as C++. The language of a source is set per folder.
foreach(name cuda cublas cudnn attention nccl)
  ringfuse_link_module(emulated_${name} ${name} ${emulated_modules} emulator)
endforeach()
target_sources(emulated_attention PRIVATE cudnn_frontend.cpp)
get_property(kernels GLOBAL PROPERTY RINGFUSE_CUDA_KERNELS)
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX)
target_sources(emulated_cuda PRIVATE ${kernels})

# The cuda module of an engine-only build.
ringfuse_link_module(emulated_engine_cuda engine_cuda ${emulated_modules}/engine emulator)
set_target_properties(emulated_engine_cuda PROPERTIES OUTPUT_NAME ringfuse-cuda)
target_sources(emulated_engine_cuda PRIVATE ${PROJECT_SOURCE_DIR}/core/cuda/repack.cu)
file(MAKE_DIRECTORY ${emulated_modules}/engine)
file(CREATE_LINK ../ringfuse-nccl.so ${emulated_modules}/engine/ringfuse-nccl.so SYMBOLIC)

foreach(target emulated_cuda emulated_engine_cuda)
  target_compile_options(${target} PRIVATE -include ${CMAKE_CURRENT_SOURCE_DIR}/language.hpp -fno-strict-aliasing)
endforeach()

ringfuse_add_tests(emulator LABEL cuda-emulated LIBRARIES emulator SOURCES self_test.cpp)
