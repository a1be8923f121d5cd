# Programs that use the libraries as a user's would.
foreach(program own_language_model own_program)
  add_executable(${program} ${program}.cpp)
  target_link_libraries(${program} PRIVATE ringfuse::ringfuse)
  ringfuse_configure(${program})
endforeach()

foreach(program fed_program resuming_program)
  add_executable(${program} ${program}.cpp)
  target_link_libraries(${program} PRIVATE ringfuse::ringfuse MPI::MPI_CXX)
  ringfuse_configure(${program})
endforeach()

find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h REQUIRED)
add_executable(c_program c_program.c)
target_include_directories(c_program SYSTEM PRIVATE ${DLPACK_INCLUDE_DIR})
target_link_libraries(c_program PRIVATE ringfuse::c MPI::MPI_C)
set_target_properties(c_program PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
ringfuse_configure(c_program)

foreach(name c_interface own_program trainer trainer_checkpoints)
  ringfuse_add_pytest(Library.${name} test_${name}.py library)
endforeach()
if(RINGFUSE_SANITIZE)
  ringfuse_leave_out(Library.installed "programs without the sanitizer cannot link to this build")
else()
  ringfuse_add_pytest(Library.installed test_installed.py installed)

  # Only for the linters: the test above builds them against the installed package.
  add_subdirectory(${PROJECT_SOURCE_DIR}/examples examples EXCLUDE_FROM_ALL)
endif()
