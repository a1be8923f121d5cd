find_package(GTest 1.11 CONFIG REQUIRED)
include(GoogleTest)

# tests/run.sh lists these after the tests, with the skipped ones.
file(WRITE ${PROJECT_BINARY_DIR}/left-out.txt "")
function(ringfuse_leave_out name reason)
  file(APPEND ${PROJECT_BINARY_DIR}/left-out.txt "${name}: ${reason}\n")
endfunction()

# The filters of the sanitizers' presets hide tests too.
if(RINGFUSE_SANITIZE STREQUAL "thread")
  ringfuse_leave_out("All tests without the label threaded" "the tsan preset leaves them out")
elseif(RINGFUSE_SANITIZE)
  ringfuse_leave_out("The slowest tests, and those on the test bed" "the asan preset leaves them out")
endif()

add_library(test_support STATIC
  support/answers.cpp
  support/array.cpp
  support/collective_checks.cpp
  support/adasum_checks.cpp
  support/coordination_checks.cpp
  support/group_checks.cpp
  support/devices.cpp
  support/files.cpp
  support/job.cpp
  support/reference.cpp
  support/reference_layers.cpp
  support/reference_training.cpp
  support/thread_ranks.cpp)
target_include_directories(test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(test_support PUBLIC ringfuse::comm fmt::fmt GTest::gmock GTest::gtest PRIVATE ZLIB::ZLIB)
set_source_files_properties(support/job.cpp PROPERTIES COMPILE_DEFINITIONS
  RINGFUSE_MPIRUN="${MPIEXEC_EXECUTABLE}")
set_source_files_properties(support/answers.cpp PROPERTIES COMPILE_DEFINITIONS
  RINGFUSE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
ringfuse_configure(test_support)
# GoogleTest's headers take longer to read than most files of tests.
set_target_properties(test_support PROPERTIES UNITY_BUILD ON)

add_library(test_main OBJECT support/main.cpp)
target_link_libraries(test_main PUBLIC GTest::gtest)
ringfuse_configure(test_main)

# The tests of NAME_tests carry the label NAME, or else LABEL, for `ctest -L`.
function(ringfuse_add_tests name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "LABEL" "SOURCES;LIBRARIES")
  if(NOT arg_LABEL)
    set(arg_LABEL ${name})
  endif()
  add_executable(${name}_tests ${arg_SOURCES})
  target_link_libraries(${name}_tests PRIVATE test_main test_support ${arg_LIBRARIES})
  target_compile_definitions(${name}_tests PRIVATE RINGFUSE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  ringfuse_configure(${name}_tests)
  set_target_properties(${name}_tests PROPERTIES UNITY_BUILD ON)
  target_compile_options(${name}_tests PRIVATE -Og)  # They take longer to optimise than to run.
  gtest_discover_tests(${name}_tests NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
    PROPERTIES LABELS ${arg_LABEL} TIMEOUT 900)
endfunction()

foreach(python python3 /usr/bin/python3)
  execute_process(COMMAND ${python} -c "import h5py, netCDF4, numpy, PIL, pytest, sys; sys.stdout.write(sys.executable)"
    RESULT_VARIABLE lacks_modules OUTPUT_VARIABLE test_python ERROR_QUIET)
  if(NOT lacks_modules)
    break()
  endif()
endforeach()

# A file for pytest, or FILE::TEST, as one test with the properties ARGN. Status 77 skips it.
function(ringfuse_add_pytest name file label)
  if(lacks_modules)
    ringfuse_leave_out(${name} "needs a Python with NumPy, Pillow, h5py, netCDF4 and pytest")
    return()
  endif()
  add_test(NAME ${name} COMMAND ${test_python} -B -m pytest -q -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/${file})
  set_tests_properties(${name} PROPERTIES LABELS ${label} TIMEOUT 1800 SKIP_RETURN_CODE 77 ${ARGN} ENVIRONMENT
    "RINGFUSE_TEST_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY};RINGFUSE_TEST_MPIRUN=${MPIEXEC_EXECUTABLE};RINGFUSE_TEST_SANITIZE=${RINGFUSE_SANITIZE}")
endfunction()

ringfuse_add_tests(core LIBRARIES nlohmann_json::nlohmann_json OpenMP::OpenMP_CXX SOURCES
  core/autograd_test.cpp
  core/cpu/combine_test.cpp
  core/cpu/cores_test.cpp
  core/cpu/dense_test.cpp
  core/ops/fused_ops_test.cpp
  core/half_test.cpp
  core/kernels/kernels_test.cpp
  core/ops/inference_test.cpp
  core/ops/layer_ops_test.cpp
  core/ops/ops_fixture.cpp
  core/ops/ops_test.cpp
  core/io/log_file_test.cpp
  core/io/safetensors_test.cpp
  core/data/sampler_test.cpp
  core/tensor_test.cpp
  core/text/tokenizer_test.cpp
  fuzz/findings_test.cpp
  fuzz/readers.cpp)

add_executable(run_ops
  core/ops/pytorch/general_ops.cpp core/ops/pytorch/layer_ops.cpp core/ops/pytorch/run_ops.cpp
  core/ops/pytorch/window_ops.cpp support/devices.cpp)
target_include_directories(run_ops PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(run_ops PRIVATE ringfuse::core fmt::fmt nlohmann_json::nlohmann_json)
ringfuse_configure(run_ops)
target_compile_options(run_ops PRIVATE -O0)
ringfuse_add_pytest(BesidePytorch.cpu core/ops/test_beside_pytorch.py::test_on_the_cpu core)

# Everything that has a thread of its own; the ranks are threads too.
ringfuse_add_tests(threaded LIBRARIES ringfuse::optim SOURCES
  comm/backends/algorithms_test.cpp
  comm/watchdog/io_monitor_test.cpp
  comm/buckets/gradient_exchange_test.cpp
  comm/groups/groups_test.cpp
  comm/watchdog/watchdog_test.cpp
  comm/world_test.cpp
  core/data/datasets/loader_test.cpp
  optim/distributed_optimizer_test.cpp
  optim/sharding_test.cpp)

# State machines and arithmetic, on simulated ranks.
ringfuse_add_tests(simulated LIBRARIES ringfuse::optim SOURCES
  comm/backends/average_divisors_test.cpp
  comm/buckets/bucket_plan_test.cpp
  comm/backends/launcher_test.cpp
  comm/negotiation/negotiator_test.cpp
  comm/watchdog/stall_detector_test.cpp
  optim/schedule_test.cpp)

ringfuse_add_tests(launch LIBRARIES ringfuse::launch SOURCES
  launch/tools/doctor/doctor_test.cpp
  launch/setup/gpu_placement_test.cpp
  launch/setup/core_binding_test.cpp
  launch/checkpoint/interval_test.cpp
  launch/cli/flags_test.cpp
  launch/output/progress_test.cpp
  launch/output/run_folder_test.cpp
  launch/tools/report/charts_test.cpp
  launch/tools/run/hosts_test.cpp
  launch/tools/run/rank_monitor_test.cpp
  launch/tools/run/restart_policy_test.cpp
  launch/tools/study/bottleneck_test.cpp
  launch/tools/study/prediction_test.cpp
  layering_test.cpp
  models/weights_test.cpp)

add_executable(ranks comm/engine/ranks_main.cpp)
target_link_libraries(ranks PRIVATE test_support MPI::MPI_CXX)
ringfuse_configure(ranks)

if(NOT RINGFUSE_SANITIZE)
  add_executable(engine_cost benchmarks/engine_cost.cpp)
  target_link_libraries(engine_cost PRIVATE ringfuse::models ringfuse::optim fmt::fmt)
  ringfuse_configure(engine_cost)

  add_executable(profiler_cost benchmarks/profiler_cost.cpp)
  target_link_libraries(profiler_cost PRIVATE ringfuse::launch fmt::fmt)
  ringfuse_configure(profiler_cost)

  add_executable(gemm_rate benchmarks/gemm_rate.cpp)
  target_link_libraries(gemm_rate PRIVATE ringfuse::core fmt::fmt OpenMP::OpenMP_CXX)
  ringfuse_configure(gemm_rate)

  add_executable(op_bandwidth benchmarks/op_bandwidth.cpp)
  target_link_libraries(op_bandwidth PRIVATE ringfuse::core fmt::fmt OpenMP::OpenMP_CXX)
  ringfuse_configure(op_bandwidth)

  add_executable(logits published/logits.cpp)
  target_link_libraries(logits PRIVATE ringfuse::models)
  ringfuse_configure(logits)
endif()

# The built command, and the program above, under the real mpirun.
ringfuse_add_tests(mpirun LIBRARIES nlohmann_json::nlohmann_json SOURCES
  comm/engine/real_ranks_test.cpp
  launch/cli/bad_input_test.cpp
  launch/tools/bench/bench_test.cpp
  launch/train/models_test.cpp
  launch/output/output_test.cpp
  launch/train/stall_test.cpp
  launch/train/training_test.cpp)
add_dependencies(mpirun_tests ringfuse ranks)
foreach(name failed_runs predict regression sharding validator)
  ringfuse_add_pytest(Launch.${name} launch/train/test_${name}.py mpirun)
endforeach()
if(TARGET ringfuse_hdf5)
  ringfuse_add_pytest(Launch.fields launch/train/test_fields.py mpirun)
endif()
ringfuse_add_pytest(Launch.estimate launch/tools/test_estimate.py mpirun)
ringfuse_add_pytest(Launch.run launch/tools/run/test_run.py mpirun)
ringfuse_add_pytest(Launch.mistakes launch/test_launch.py mpirun)

ringfuse_add_pytest(Pretrained.unet models/test_unet.py pretrained)
ringfuse_add_pytest(Pretrained.families models/test_families.py pretrained)
ringfuse_add_pytest(Pretrained.folders models/test_transformers_config.py pretrained)
ringfuse_add_pytest(Pretrained.generate launch/tools/test_generate.py pretrained)
ringfuse_add_pytest(Pretrained.text launch/setup/test_token_data.py pretrained)
ringfuse_add_pytest(Pretrained.tokenize launch/tools/test_tokenize.py pretrained)

ringfuse_add_pytest(Profile.breakdown launch/profile/test_breakdown.py studies)
foreach(name commands failing_storage foreign_bytes own_files scale)
  ringfuse_add_pytest(Studies.${name} launch/tools/study/test_${name}.py studies)
endforeach()
ringfuse_add_pytest(Studies.reports launch/tools/report/test_reports.py studies)
ringfuse_add_pytest(Studies.run_page launch/tools/report/test_run_page.py studies)

add_subdirectory(launch/checkpoint)
add_subdirectory(cluster)
add_subdirectory(core/data)
add_subdirectory(docs)
add_subdirectory(library)
if(RINGFUSE_SANITIZE)
  ringfuse_leave_out(Python.* "Python cannot load a library that is built with a sanitizer")
else()
  add_subdirectory(python)
endif()

add_executable(skip_examples skip_examples.cpp)
target_link_libraries(skip_examples PRIVATE test_main)
ringfuse_configure(skip_examples)
ringfuse_add_pytest(Scripts.report_skips test_report_skips.py scripts)
ringfuse_add_pytest(Scripts.select_tests test_select_tests.py scripts)
add_test(NAME Scripts.NameWhatIsMissing COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/launch/dependencies_test.sh)

if(TARGET ringfuse_cublas AND TARGET ringfuse_cudnn AND TARGET ringfuse_nccl)
  add_subdirectory(emulator)
  add_subdirectory(gpu)
else()
  ringfuse_leave_out("The tests of the GPU code" "need a CUDA toolkit with cuBLAS, cuDNN and NCCL, though no GPU")
endif()
