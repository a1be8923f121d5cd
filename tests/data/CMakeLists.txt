# NumPy, Pillow and Python's own library write the files, and say what should be read from them.
add_executable(read_samples read_samples.cpp)
target_link_libraries(read_samples PRIVATE ringfuse::launch nlohmann_json::nlohmann_json)
ringfuse_configure(read_samples)

foreach(python python3 /usr/bin/python3)
  execute_process(COMMAND ${python} -c "import numpy, PIL, pytest, sys; sys.stdout.write(sys.executable)"
    RESULT_VARIABLE lacks_modules OUTPUT_VARIABLE data_python ERROR_QUIET)
  if(NOT lacks_modules)
    break()
  endif()
endforeach()
if(lacks_modules)
  message(NOTICE "The tests of data formats need a Python with NumPy, Pillow and pytest, and are left out.")
  return()
endif()

foreach(name arrays augmentation images jobs parts shards tables tokens)
  add_test(NAME Data.${name}
    COMMAND ${data_python} -B -m pytest -q -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py)
  set_tests_properties(Data.${name} PROPERTIES LABELS data TIMEOUT 600 ENVIRONMENT
    "RINGFUSE_TEST_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY};RINGFUSE_TEST_MPIRUN=${MPIEXEC_EXECUTABLE};RINGFUSE_TEST_SANITIZE=${RINGFUSE_SANITIZE}")
endforeach()
