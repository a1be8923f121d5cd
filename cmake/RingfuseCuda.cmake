# Looks for CUDA 12 or 13, cuDNN and NCCL. None is required. Sets RINGFUSE_CUDA_FOUND, and defines cuDNN::cuDNN and
# NCCL::NCCL where they are found.

# Writes why the module NAME is not built into a note in its place. The error at run time and pip's warning quote it.
function(ringfuse_leave_out_module name cause remedy)
  if(SKBUILD)
    string(APPEND remedy ", and repeat the pip command with --force-reinstall --no-cache-dir")
  else()
    string(APPEND remedy ", and build again")
  endif()
  set(note ${PROJECT_BINARY_DIR}/lib/ringfuse/ringfuse-${name}.missing)
  file(WRITE ${note} "${cause}. ${remedy}\n")
  install(FILES ${note} DESTINATION lib/ringfuse COMPONENT runtime)
endfunction()

function(ringfuse_leave_out_cuda cause remedy)
  message(NOTICE "Building WITHOUT CUDA support, for the CPU alone: ${cause}. ${remedy}.")
  ringfuse_leave_out_module(cuda "${cause}" "${remedy}")
endfunction()

# The prefixes of NVIDIA's NCCL wheel, which PyTorch depends on, in the Python environment that pip installs into.
function(ringfuse_find_nccl_wheels result)
  # pip hides that environment from a build through variables, which -E ignores. uv builds with another Python.
  execute_process(COMMAND ${Python_EXECUTABLE} -E -c "import sys; print(*filter(None, sys.path), sep=';', end='')"
    OUTPUT_VARIABLE folders)
  foreach(variable VIRTUAL_ENV CONDA_PREFIX)
    if(DEFINED ENV{${variable}})
      file(GLOB packages "$ENV{${variable}}/lib/python3*/site-packages")
      list(APPEND folders ${packages})
    endif()
  endforeach()
  list(TRANSFORM folders APPEND /nvidia/nccl)
  set(${result} ${folders} PARENT_SCOPE)
endfunction()

# For libraries that come apart from the toolkit, and may be under NAME_ROOT or NAME_HOME, in NAME_WHEELS, or in it.
function(ringfuse_find_gpu_library name header library)
  string(TOUPPER ${name} upper)
  set(hints ${${upper}_ROOT} ENV ${upper}_ROOT ENV ${upper}_HOME ${${upper}_WHEELS}
    ${CUDAToolkit_INCLUDE_DIRS} ${CUDAToolkit_LIBRARY_DIR})
  find_path(${upper}_INCLUDE_DIR ${header} HINTS ${hints} PATH_SUFFIXES include)
  find_library(${upper}_LIBRARY NAMES ${library} ${ARGN} NAMES_PER_DIR HINTS ${hints} PATH_SUFFIXES lib lib64)
  mark_as_advanced(${upper}_INCLUDE_DIR ${upper}_LIBRARY)
  if(NOT ${upper}_INCLUDE_DIR OR NOT ${upper}_LIBRARY)
    message(NOTICE "${name} was not found, so its module is not built. Set ${upper}_ROOT to its prefix.")
    ringfuse_leave_out_module(${library} "${header} or lib${library} was not found" "Set ${upper}_ROOT to the prefix of ${name}")
    return()
  endif()
  add_library(${name}::${name} SHARED IMPORTED)
  set_target_properties(${name}::${name} PROPERTIES
    IMPORTED_LOCATION ${${upper}_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${${upper}_INCLUDE_DIR})
endfunction()

# Links ringfuse-NAME.so into FOLDER, from NAME's objects and the further ARGN.
function(ringfuse_link_module target name folder)
  add_library(${target} MODULE)
  target_link_libraries(${target} PRIVATE ringfuse_${name}_objects ringfuse::core fmt::fmt ${ARGN})
  # Of core, a module takes only the few objects that it uses, so it needs none of core's libraries.
  target_link_options(${target} PRIVATE LINKER:--as-needed LINKER:--no-undefined LINKER:--exclude-libs,ALL)
  set_target_properties(${target} PROPERTIES
    PREFIX "" OUTPUT_NAME ringfuse-${name} LIBRARY_OUTPUT_DIRECTORY ${folder}
    LINKER_LANGUAGE CXX CXX_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden CUDA_RUNTIME_LIBRARY None)
  ringfuse_configure(${target})
endfunction()

# The host code is compiled once, and the tests link it a second time against their emulator.
function(ringfuse_add_module_objects name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "LAYER;VENDOR" "SOURCES")
  add_library(ringfuse_${name}_objects OBJECT ${arg_SOURCES})
  target_link_libraries(ringfuse_${name}_objects PRIVATE fmt::fmt)
  target_include_directories(ringfuse_${name}_objects PRIVATE
    $<TARGET_PROPERTY:ringfuse_${arg_LAYER},INTERFACE_INCLUDE_DIRECTORIES>)
  target_include_directories(ringfuse_${name}_objects SYSTEM PRIVATE
    ${CUDAToolkit_INCLUDE_DIRS} $<TARGET_PROPERTY:${arg_VENDOR},INTERFACE_INCLUDE_DIRECTORIES>)
  set_target_properties(ringfuse_${name}_objects PROPERTIES CXX_VISIBILITY_PRESET hidden)
  ringfuse_configure(ringfuse_${name}_objects)
endfunction()

function(ringfuse_build_module name vendor)
  ringfuse_link_module(ringfuse_${name} ${name} ${PROJECT_BINARY_DIR}/lib/ringfuse ${vendor})
  add_dependencies(gpu_modules ringfuse_${name})
  if(SKBUILD AND name STREQUAL nccl)
    # An NCCL that PyTorch has loaded is used in any case. Otherwise prefer the wheel beside the package to the build's.
    set_target_properties(ringfuse_nccl PROPERTIES INSTALL_RPATH $ORIGIN/../../../../nvidia/nccl/lib)
  endif()
  ringfuse_install(ringfuse_${name} lib/ringfuse gpu)
  # A toolkit's stubs are for linking only, and would hide the real libraries.
  get_target_property(vendor_file ${vendor} IMPORTED_LOCATION)
  if(vendor_file MATCHES "/stubs/")
    set_target_properties(ringfuse_${name} PROPERTIES INSTALL_RPATH_USE_LINK_PATH OFF SKIP_BUILD_RPATH ON)
  endif()
endfunction()

function(ringfuse_add_module name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "LAYER;VENDOR" "SOURCES;KERNELS")
  ringfuse_add_module_objects(${name} SOURCES ${arg_SOURCES} LAYER ${arg_LAYER} VENDOR ${arg_VENDOR})
  ringfuse_build_module(${name} ${arg_VENDOR})
  target_sources(ringfuse_${name} PRIVATE ${arg_KERNELS})
endfunction()

# Headers alone. The set-up scripts unpack them under build/.
function(ringfuse_find_cudnn_frontend)
  find_path(CUDNN_FRONTEND_INCLUDE_DIR cudnn_frontend_version.h PATH_SUFFIXES include
    HINTS ${CUDNN_FRONTEND_ROOT} ENV CUDNN_FRONTEND_ROOT ${PROJECT_SOURCE_DIR}/build/cudnn-frontend ${CUDNN_INCLUDE_DIR})
  mark_as_advanced(CUDNN_FRONTEND_INCLUDE_DIR)
  if(CUDNN_FRONTEND_INCLUDE_DIR)
    file(READ ${CUDNN_FRONTEND_INCLUDE_DIR}/cudnn_frontend_version.h header)
    string(REGEX MATCH "MAJOR_VERSION ([0-9]+).*MINOR_VERSION ([0-9]+)\n" match "${header}")
  endif()
  if(NOT match OR "${CMAKE_MATCH_1}.${CMAKE_MATCH_2}" VERSION_LESS 1.23 OR NOT TARGET CUDA::nvrtc)
    unset(CUDNN_FRONTEND_INCLUDE_DIR CACHE)
    message(NOTICE "cuDNN's frontend 1.23 or later was not found, or NVRTC, so attention will not be fused: a step of "
      "GPT-2 then moves over twice the bytes. Run tests/run.sh, or launch/quickstart.sh on a GPU node; or set CUDNN_FRONTEND_ROOT.")
    return()
  endif()
  add_library(cuDNN::frontend INTERFACE IMPORTED)
  set_target_properties(cuDNN::frontend PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES ${CUDNN_FRONTEND_INCLUDE_DIR}
    INTERFACE_COMPILE_DEFINITIONS CUDNN_FRONTEND_SKIP_JSON_LIB
    INTERFACE_LINK_LIBRARIES "cuDNN::cuDNN;CUDA::nvrtc;CUDA::cudart_static")
endfunction()

add_custom_target(gpu_modules)
set(RINGFUSE_CUDA_FOUND OFF)
foreach(name cuda cudnn nccl)
  file(REMOVE ${PROJECT_BINARY_DIR}/lib/ringfuse/ringfuse-${name}.missing)
endforeach()
if(NOT RINGFUSE_CUDA)
  ringfuse_leave_out_module(cuda "RINGFUSE_CUDA was OFF" "Turn it on")
  return()
endif()

find_package(CUDAToolkit QUIET)
if(NOT CUDAToolkit_FOUND OR NOT CUDAToolkit_NVCC_EXECUTABLE)
  ringfuse_leave_out_cuda("no CUDA toolkit with nvcc was found"
    "Put the nvcc of CUDA 12 or 13 on the PATH or set CUDAToolkit_ROOT")
  return()
endif()
if(CUDAToolkit_VERSION VERSION_LESS 12)
  ringfuse_leave_out_cuda("${CUDAToolkit_NVCC_EXECUTABLE} is of CUDA ${CUDAToolkit_VERSION}, which is too old"
    "Set CUDAToolkit_ROOT to CUDA 12 or 13")
  return()
endif()

if(NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
endif()
if(NOT CMAKE_CUDA_HOST_COMPILER AND NOT DEFINED ENV{CUDAHOSTCXX})
  set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER})
endif()
if(NOT CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  # sm_80's code runs on sm_86 and sm_89 too, and the driver compiles sm_90's PTX for anything newer.
  set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90)
  if(CUDAToolkit_VERSION VERSION_LESS 13)
    list(PREPEND CMAKE_CUDA_ARCHITECTURES 70-real)
  endif()
endif()

# nvcc refuses a host compiler that is newer than it knows, and that should not stop a build for the CPU.
file(WRITE ${PROJECT_BINARY_DIR}/CMakeFiles/probe.cu "__global__ void kernel() {}\n")
if(NOT CMAKE_CUDA_COMPILER_WORKS AND NOT RINGFUSE_NVCC_WORKS)
  set(host_compiler "$ENV{CUDAHOSTCXX}")
  if(NOT host_compiler)
    set(host_compiler ${CMAKE_CUDA_HOST_COMPILER})
  endif()
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} -ccbin ${host_compiler} -std=c++20 -c probe.cu
    WORKING_DIRECTORY ${PROJECT_BINARY_DIR}/CMakeFiles RESULT_VARIABLE failed OUTPUT_QUIET ERROR_VARIABLE complaint)
  if(failed)
    message(WARNING "${complaint}")
    ringfuse_leave_out_cuda("nvcc ${CUDAToolkit_VERSION} does not work with ${host_compiler}"
      "Set CUDAHOSTCXX to a compiler that it supports")
    return()
  endif()
  set(RINGFUSE_NVCC_WORKS ON CACHE INTERNAL "")
endif()

enable_language(CUDA)
# CMake before 3.25.2 does not know that nvcc has C++20.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA_STANDARD 20)
set(RINGFUSE_CUDA_FOUND ON)
message(STATUS "CUDA ${CUDAToolkit_VERSION}, for ${CMAKE_CUDA_ARCHITECTURES}")

if(SKBUILD)
  ringfuse_find_nccl_wheels(NCCL_WHEELS)
endif()
ringfuse_find_gpu_library(NCCL nccl.h nccl libnccl.so.2)
if(RINGFUSE_ENGINE_ONLY)
  return()
endif()
ringfuse_find_gpu_library(cuDNN cudnn.h cudnn libcudnn.so.9)
if(TARGET cuDNN::cuDNN)
  ringfuse_find_cudnn_frontend()
endif()
