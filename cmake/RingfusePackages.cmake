# find_package(ringfuse), and the archives and Debian packages. The components are `runtime` (the command, the C library
# and the batch scripts), `gpu` (the modules) and `development` (headers, the other libraries and these files).
include(CMakePackageConfigHelpers)

configure_file(${CMAKE_CURRENT_LIST_DIR}/ringfuse-config.cmake.in ringfuse-config.cmake @ONLY)
# A program that was written for one release builds with every later one.
write_basic_package_version_file(ringfuse-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/ringfuse-config.cmake ${PROJECT_BINARY_DIR}/ringfuse-config-version.cmake
  ${CMAKE_CURRENT_LIST_DIR}/RingfuseFortran.cmake DESTINATION lib/cmake/ringfuse COMPONENT development)
install(EXPORT ringfuse NAMESPACE ringfuse:: FILE ringfuse-targets.cmake
  DESTINATION lib/cmake/ringfuse COMPONENT development)
install(FILES README.md CHANGELOG.md CONTRIBUTING.md DESTINATION share/doc/ringfuse COMPONENT development)
install(FILES models/llama.cpp models/unet.cpp models/vit.cpp DESTINATION share/doc/ringfuse/models COMPONENT development)
install(DIRECTORY docs examples DESTINATION share/doc/ringfuse COMPONENT development PATTERN build EXCLUDE)

set(CPACK_GENERATOR TGZ)
find_program(DPKG_SHLIBDEPS dpkg-shlibdeps)
mark_as_advanced(DPKG_SHLIBDEPS)
if(DPKG_SHLIBDEPS)
  list(APPEND CPACK_GENERATOR DEB)
endif()
set(CPACK_PACKAGE_CONTACT "The ringfuse maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY ${PROJECT_DESCRIPTION})
set(CPACK_PACKAGE_DESCRIPTION "The ringfuse command, the C++ library and the C interface, with mixed precision over MPI.")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_PACKAGE_FILE_NAME ringfuse-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_SOURCE_GENERATOR TGZ)
set(CPACK_SOURCE_PACKAGE_FILE_NAME ringfuse-${PROJECT_VERSION})
string(REGEX REPLACE "[][+.*?()^$|]" "\\\\\\0" source_pattern "${PROJECT_SOURCE_DIR}")
set(CPACK_SOURCE_IGNORE_FILES "^${source_pattern}/(\\.git|build[^/]*|runs?)/" "/(__pycache__|\\.[a-z_]*cache)/")
set(CPACK_VERBATIM_VARIABLES ON)

# The modules are a package of their own, so that a node without a GPU needs nothing of NVIDIA's. It names none of
# NVIDIA's packages either, since most sites keep CUDA outside the package manager.
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_MAIN_PACKAGE_NAME ringfuse)
set(CPACK_DEBIAN_MAIN_PACKAGE_SHLIBDEPS ON)
if(MPI_CXX_LIBRARIES MATCHES mpich)
  set(CPACK_DEBIAN_MAIN_PACKAGE_DEPENDS mpich)
else()
  set(CPACK_DEBIAN_MAIN_PACKAGE_DEPENDS openmpi-bin)
endif()
set(CPACK_DEBIAN_GPU_PACKAGE_NAME ringfuse-cuda)
set(CPACK_DEBIAN_GPU_PACKAGE_DEPENDS "ringfuse (= ${PROJECT_VERSION})")
set(CPACK_DEBIAN_GPU_DESCRIPTION "The GPU modules. They need the CUDA, cuBLAS, cuDNN and NCCL that they were built with.")

include(CPack)
cpack_add_component(runtime GROUP main)
cpack_add_component(development GROUP main)
