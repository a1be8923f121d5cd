ringfuse_add_tests(modules LABEL cuda-linked SOURCES modules_test.cpp)
add_dependencies(modules_tests ringfuse ringfuse_cuda ringfuse_cublas ringfuse_cudnn ringfuse_nccl)

add_executable(c_streams c_streams.cpp)
target_link_libraries(c_streams PRIVATE ringfuse::c emulator)
ringfuse_configure(c_streams)

add_library(tuner MODULE tuner.c)
set_target_properties(tuner PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${emulated_modules})
ringfuse_configure(tuner)

ringfuse_add_tests(gpu LABEL cuda-emulated
  SOURCES collectives_test.cpp models_test.cpp paths_test.cpp placement_test.cpp real_sizes_test.cpp
    trace_test.cpp training_test.cpp)
target_compile_definitions(gpu_tests PRIVATE RINGFUSE_EMULATED_MODULES="${emulated_modules}")
add_dependencies(gpu_tests ringfuse ranks c_streams emulated_cuda emulated_cublas emulated_cudnn emulated_attention
  emulated_nccl emulated_engine_cuda tuner)

ringfuse_add_pytest(GpuDecoding test_decoding.py cuda-emulated)
ringfuse_add_pytest(BesidePytorch.emulated ../core/ops/test_beside_pytorch.py::test_on_the_emulator cuda-emulated)
ringfuse_add_pytest(GpuSharding test_sharding.py cuda-emulated)
ringfuse_add_pytest(GpuStudies test_studies.py cuda-emulated)
ringfuse_add_pytest(GpuTransformers test_transformers.py cuda-emulated)
ringfuse_add_pytest(GpuWorkflow test_workflow.py cuda-emulated)

if(RINGFUSE_SANITIZE)
  ringfuse_leave_out(Ledger "traces models at their real size, which is too slow under a sanitizer")
else()
  ringfuse_add_pytest(Ledger test_ledger.py cuda-emulated)
endif()
if(TARGET ringfuse_attention)
  add_executable(check_cudnn_graphs check_cudnn_graphs.cpp ${PROJECT_SOURCE_DIR}/core/cuda/cudnn_convolution.cpp)
  target_link_libraries(check_cudnn_graphs PRIVATE ringfuse_attention_objects ringfuse_cudnn_frontend ringfuse::core fmt::fmt)
  ringfuse_configure(check_cudnn_graphs)
  # cuDNN wants a driver to be there, and the toolkit's stub will do.
  find_file(CUDA_DRIVER_STUB libcuda.so HINTS ${CUDAToolkit_LIBRARY_DIR} ${CUDAToolkit_LIBRARY_ROOT}
    PATH_SUFFIXES stubs lib64/stubs lib/stubs NO_DEFAULT_PATH REQUIRED)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/stub)
  file(CREATE_LINK ${CUDA_DRIVER_STUB} ${PROJECT_BINARY_DIR}/stub/libcuda.so.1 SYMBOLIC)
  ringfuse_add_pytest(RealCudnn.AcceptsOurGraphs test_graphs.py cuda-linked)
else()
  ringfuse_leave_out(RealCudnn.AcceptsOurGraphs "needs cuDNN's frontend, and a build without a sanitizer")
endif()

# The same tests that the CPU passes: with work as late as it can be, and with a guard right behind each tensor.
function(ringfuse_add_conformance name setting)
  add_test(NAME Conformance.${name} COMMAND core_tests --gtest_filter=Ops.*:Kernels.*:Half.*)
  set_tests_properties(Conformance.${name} PROPERTIES LABELS cuda-emulated TIMEOUT 1800
    ENVIRONMENT "RINGFUSE_TEST_DEVICE=cuda;RINGFUSE_MODULE_PATH=${emulated_modules};${setting}")
endfunction()
ringfuse_add_conformance(Late RINGFUSE_EMULATOR_SCHEDULE=late)
ringfuse_add_conformance(Guarded RINGFUSE_NO_GPU_CACHE=1)
