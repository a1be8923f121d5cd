add_library(faults MODULE faults.cpp)
target_link_libraries(faults PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(faults PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
ringfuse_configure(faults)

foreach(name faults formats resuming stopping)
  ringfuse_add_pytest(Checkpoints.${name} test_${name}.py checkpoints)
endforeach()
