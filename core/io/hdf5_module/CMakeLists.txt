# The module uses only small, stateless parts of core. All that touches storage is passed in by the host.
add_library(ringfuse_hdf5 MODULE description.cpp driver.cpp layout.cpp library.cpp module.cpp reader.cpp values.cpp
  ../../shape.cpp)
target_include_directories(ringfuse_hdf5 PRIVATE $<TARGET_PROPERTY:ringfuse_core,INTERFACE_INCLUDE_DIRECTORIES>)
target_include_directories(ringfuse_hdf5 SYSTEM PRIVATE ${HDF5_C_INCLUDE_DIRS} ${HDF5_INCLUDE_DIRS})
target_link_libraries(ringfuse_hdf5 PRIVATE fmt::fmt Threads::Threads ${HDF5_C_HL_LIBRARIES} ${HDF5_C_LIBRARIES})
if(HDF5_IS_PARALLEL)
  target_link_libraries(ringfuse_hdf5 PRIVATE MPI::MPI_CXX)  # Its header includes MPI's.
endif()
target_link_options(ringfuse_hdf5 PRIVATE LINKER:--as-needed LINKER:--exclude-libs,ALL)
set_target_properties(ringfuse_hdf5 PROPERTIES
  PREFIX "" OUTPUT_NAME ringfuse-hdf5 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/ringfuse
  CXX_VISIBILITY_PRESET hidden)
ringfuse_configure(ringfuse_hdf5)
ringfuse_install(ringfuse_hdf5 lib/ringfuse runtime)
