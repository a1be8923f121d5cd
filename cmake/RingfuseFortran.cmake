# The Fortran module, for ringfuse's own tests and for find_package(ringfuse). Fortran must be enabled.

# Makes ringfuse::fortran from the module's source, with the project's own compiler.
function(ringfuse_add_fortran_module source)
  if(TARGET ringfuse_fortran)
    return()
  endif()
  set(modules "${CMAKE_CURRENT_BINARY_DIR}/ringfuse-modules")
  add_library(ringfuse_fortran STATIC EXCLUDE_FROM_ALL "${source}")
  add_library(ringfuse::fortran ALIAS ringfuse_fortran)
  set_target_properties(ringfuse_fortran PROPERTIES
    Fortran_MODULE_DIRECTORY "${modules}" Fortran_FORMAT FREE POSITION_INDEPENDENT_CODE ON)
  target_include_directories(ringfuse_fortran INTERFACE "$<BUILD_INTERFACE:${modules}>")
  target_link_libraries(ringfuse_fortran INTERFACE ringfuse::trainer)
endfunction()

# Leads a later find_package(MPI) to the Fortran wrapper beside this one for C: mpicc.mpich has mpifort.mpich.
function(ringfuse_hint_mpi_fortran c_wrapper)
  string(REGEX REPLACE "mpicc([^/]*)$" "mpifort\\1" wrapper "${c_wrapper}")
  if(NOT DEFINED MPI_Fortran_COMPILER AND NOT wrapper STREQUAL c_wrapper AND EXISTS "${wrapper}")
    set(MPI_Fortran_COMPILER "${wrapper}" CACHE FILEPATH "The MPI that ringfuse was built with")
  endif()
endfunction()
