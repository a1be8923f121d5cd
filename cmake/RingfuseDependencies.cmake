# Finds the libraries that the build cannot do without, and names all that are missing in one error.

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 11)
  message(FATAL_ERROR "${CMAKE_CXX_COMPILER} is GCC ${CMAKE_CXX_COMPILER_VERSION}, which lacks parts of C++20. "
    "Load a module for GCC 12 or later, or name that compiler in CC and CXX.")
endif()

# DEBIAN and CONDA are the packages that have it. The further arguments are find_package's.
macro(ringfuse_require title debian conda name)
  find_package(${name} ${ARGN})
  if(NOT ${name}_FOUND)
    list(APPEND missing_titles "${title}")
    string(APPEND missing_debian " ${debian}")
    string(APPEND missing_conda " ${conda}")
  endif()
endmacro()

# Packages with a configuration file are QUIET, since CMake's advice on a missing one would bury ours.
set(MPI_CXX_SKIP_MPICXX ON)
find_package(Threads REQUIRED)
ringfuse_require("MPI 3" "libopenmpi-dev openmpi-bin" openmpi MPI 3.0 COMPONENTS C CXX)
ringfuse_require("fmt 8 or later" libfmt-dev fmt fmt 8 QUIET)
if(NOT RINGFUSE_ENGINE_ONLY)
  find_package(OpenMP REQUIRED COMPONENTS CXX)
  ringfuse_require("Boost.Program_options 1.71 or later" libboost-program-options-dev libboost-devel
    Boost 1.71 CONFIG QUIET COMPONENTS program_options)
  ringfuse_require("ICU 66 or later" libicu-dev icu ICU 66 COMPONENTS uc)
  ringfuse_require(libjpeg-turbo libjpeg-dev libjpeg-turbo JPEG)
  ringfuse_require("libarchive 3.3 or later" libarchive-dev libarchive LibArchive 3.3)
  ringfuse_require("nlohmann/json 3.10 or later" nlohmann-json3-dev nlohmann_json nlohmann_json 3.10 QUIET)
  ringfuse_require("oneDNN 2 or later" libdnnl-dev "'onednn=*=omp*'" OneDNN 2.0)
  ringfuse_require(PCRE2 libpcre2-dev pcre2 PCRE2)
  ringfuse_require("libpng 1.6 or later" libpng-dev libpng PNG 1.6)
  ringfuse_require(xxHash libxxhash-dev xxhash XXHash)
  ringfuse_require(zlib zlib1g-dev zlib ZLIB)
endif()

if(missing_titles)
  list(JOIN missing_titles ", " missing_titles)
  message(FATAL_ERROR "ringfuse cannot be built without: ${missing_titles}.\n"
    "  On Debian or Ubuntu:  apt-get install${missing_debian}\n"
    "  Without root:         conda install -c conda-forge${missing_conda}\n"
    "On a cluster, load the site's modules. MPI is found by the mpicxx on the PATH, and the others by their prefixes in "
    "CMAKE_PREFIX_PATH.")
endif()
