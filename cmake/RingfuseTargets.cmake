# Settings that every target of the project shares.
function(ringfuse_configure target)
  set(host_flags
    -Wall -Wextra -Wpedantic -Wshadow -Wnon-virtual-dtor -Wfloat-conversion -Wno-missing-field-initializers
    # Unfused multiply-adds round alike on every SIMD level, so replicas on unlike processors do not drift apart.
    -ffp-contract=off
    # These let loops with comparisons vectorise, and change no result.
    -fno-trapping-math -fno-math-errno)
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION MATCHES "^12")
    list(APPEND host_flags -Wno-restrict)  # It sees overlaps in std::string that are not there.
  endif()
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    list(APPEND host_flags -Wno-subobject-linkage)  # In a unity build it takes the sources for headers.
  endif()
  set(nvcc_flags --fmad=false -Wno-deprecated-gpu-targets)
  if(RINGFUSE_WERROR)
    list(APPEND host_flags -Werror)
    list(APPEND nvcc_flags -Werror=all-warnings)
  endif()
  if(RINGFUSE_SANITIZE)
    list(APPEND host_flags -fsanitize=${RINGFUSE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
    target_compile_definitions(${target} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:_GLIBCXX_ASSERTIONS>)
    target_link_options(${target} PRIVATE -fsanitize=${RINGFUSE_SANITIZE})
  endif()
  target_compile_options(${target} PRIVATE
    "$<$<COMPILE_LANGUAGE:CXX>:${host_flags}>" "$<$<COMPILE_LANGUAGE:CUDA>:${nvcc_flags}>")
  target_compile_definitions(${target} PRIVATE RINGFUSE_VERSION="${PROJECT_VERSION}")
endfunction()

# Makes the current folder the library ringfuse::NAME. Its headers are <ringfuse/NAME/...>, and only targets that
# link to it can see them.
function(ringfuse_add_library name)
  set(include_root ${PROJECT_BINARY_DIR}/include/${name})
  file(MAKE_DIRECTORY ${include_root}/ringfuse)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${include_root}/ringfuse/${name} SYMBOLIC)

  add_library(ringfuse_${name} STATIC ${ARGN})
  add_library(ringfuse::${name} ALIAS ringfuse_${name})
  target_include_directories(ringfuse_${name} PUBLIC $<BUILD_INTERFACE:${include_root}>)
  target_link_libraries(ringfuse_${name} PRIVATE fmt::fmt Threads::Threads)
  ringfuse_configure(ringfuse_${name})
endfunction()
