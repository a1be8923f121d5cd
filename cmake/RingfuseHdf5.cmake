# Builds the module that reads HDF5 and NetCDF-4 files, if the library is found. Include it after the command's target.
if(NOT RINGFUSE_HDF5)
  return()
endif()
find_package(HDF5 QUIET COMPONENTS C HL)
if(NOT HDF5_FOUND OR HDF5_VERSION VERSION_LESS 1.10.3)
  message(NOTICE "HDF5 1.10.3 or later was not found, so HDF5 and NetCDF files cannot be read. Install libhdf5-dev, or "
    "set HDF5_ROOT to its prefix.")
  return()
endif()
message(STATUS "Found HDF5 ${HDF5_VERSION}")
add_subdirectory(core/io/hdf5_module)
add_dependencies(ringfuse ringfuse_hdf5)
add_dependencies(ringfuse_library ringfuse_hdf5)
