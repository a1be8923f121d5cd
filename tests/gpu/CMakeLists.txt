ringfuse_add_tests(modules LABEL cuda-linked SOURCES modules_test.cpp)
add_dependencies(modules_tests ringfuse ringfuse_cuda ringfuse_cublas ringfuse_cudnn ringfuse_nccl)

add_executable(c_streams c_streams.cpp)
target_link_libraries(c_streams PRIVATE ringfuse::c emulator)
ringfuse_configure(c_streams)

ringfuse_add_tests(gpu LABEL cuda-emulated
  SOURCES collectives_test.cpp models_test.cpp placement_test.cpp trace_test.cpp training_test.cpp)
target_compile_definitions(gpu_tests PRIVATE RINGFUSE_EMULATED_MODULES="${emulated_modules}")
add_dependencies(gpu_tests ringfuse ranks c_streams emulated_cuda emulated_cublas emulated_cudnn emulated_nccl)

# The same tests that the CPU passes: with work as late as it can be, and with a guard right behind each tensor.
function(ringfuse_add_conformance name setting)
  add_test(NAME Conformance.${name} COMMAND core_tests --gtest_filter=Ops.*:Kernels.*:Half.*)
  set_tests_properties(Conformance.${name} PROPERTIES LABELS cuda-emulated TIMEOUT 600
    ENVIRONMENT "RINGFUSE_TEST_DEVICE=cuda;RINGFUSE_MODULE_PATH=${emulated_modules};${setting}")
endfunction()
ringfuse_add_conformance(Late RINGFUSE_EMULATOR_SCHEDULE=late)
ringfuse_add_conformance(Guarded RINGFUSE_NO_GPU_CACHE=1)
