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
  set(c_flags -Wall -Wextra -Wpedantic -Wshadow)
  if(RINGFUSE_WERROR)
    list(APPEND c_flags -Werror)
    list(APPEND host_flags -Werror)
    list(APPEND nvcc_flags -Werror=all-warnings)
  endif()
  if(RINGFUSE_SANITIZE)
    list(APPEND host_flags -fsanitize=${RINGFUSE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
    if(NOT target MATCHES "^(ringfuse_core|emulated_)")
      # A check of each pointer takes a quarter of the compiler's time. Only readers of files and kernels cast bytes.
      list(APPEND host_flags -fno-sanitize=null,alignment,vptr)
    endif()
    target_compile_definitions(${target} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:_GLIBCXX_ASSERTIONS>)
    # Each check has data with pointers, and a million relocations would take a quarter of a program's start.
    target_link_options(${target} PRIVATE -fsanitize=${RINGFUSE_SANITIZE}
      $<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>:-no-pie>)
  endif()
  target_compile_options(${target} PRIVATE
    "$<$<COMPILE_LANGUAGE:C>:${c_flags}>" "$<$<COMPILE_LANGUAGE:CXX>:${host_flags}>"
    "$<$<COMPILE_LANGUAGE:CUDA>:${nvcc_flags}>")
  target_compile_definitions(${target} PRIVATE RINGFUSE_VERSION="${PROJECT_VERSION}")
endfunction()

# Gives a unity build a translation unit for each folder of the target's sources, and more for a large folder. An edit then
# recompiles a few related files, and a new file changes no other folder's units.
function(ringfuse_group_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  if(NOT sources)
    return()
  endif()
  foreach(source ${sources})
    cmake_path(GET source PARENT_PATH folder)
    string(MAKE_C_IDENTIFIER "in_${folder}" group)
    math(EXPR count_${group} "0${count_${group}} + 1")
    math(EXPR part "(${count_${group}} - 1) / 12")
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group}_${part})
  endforeach()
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
  ringfuse_group_by_folder(ringfuse_${name})
  if(RINGFUSE_SANITIZE)
    target_compile_options(ringfuse_${name} PRIVATE -Og)  # The tests spend their time in kernels, and the compiler here.
  endif()
endfunction()

# Installs into FOLDER, which is the same on every platform since the binaries find each other by relative paths. Other
# libraries are looked for in the prefix's lib, and then where they were at build time, as a site's MPI is.
function(ringfuse_install target folder component)
  file(RELATIVE_PATH to_lib /${folder} /lib)
  string(REGEX REPLACE "/+$" "" rpath "$ORIGIN/${to_lib}")
  set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH ${rpath})
  set_target_properties(${target} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS ${target} ${ARGN}
    RUNTIME DESTINATION ${folder} COMPONENT ${component}
    LIBRARY DESTINATION ${folder} COMPONENT ${component} NAMELINK_COMPONENT development)
endfunction()

# Of the current folder. Each is a promise to programs for ever, so few are installed.
function(ringfuse_install_headers)
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME layer)
  foreach(header ${ARGN})
    cmake_path(GET header PARENT_PATH folder)
    install(FILES ${header} DESTINATION include/ringfuse/${layer}/${folder} COMPONENT development)
  endforeach()
endfunction()

# Makes the shared library ringfuse::NAME, which shows only what the version script EXPORTS lists. It is one file that
# is named by its SONAME, since a wheel cannot hold links.
function(ringfuse_add_shared_library target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "NAME;FILE;SOVERSION;COMPONENT;EXPORTS" "SOURCES")
  add_library(${target} SHARED ${arg_SOURCES})
  add_library(ringfuse::${arg_NAME} ALIAS ${target})
  target_include_directories(${target} INTERFACE $<INSTALL_INTERFACE:include>)
  cmake_path(ABSOLUTE_PATH arg_EXPORTS)
  target_link_options(${target} PRIVATE LINKER:--as-needed LINKER:--version-script=${arg_EXPORTS})
  if(RINGFUSE_ENGINE_ONLY)
    target_link_options(${target} PRIVATE LINKER:--no-undefined)  # A use of the rest of core must fail now, not on import.
  endif()
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${arg_FILE} EXPORT_NAME ${arg_NAME} SOVERSION ${arg_SOVERSION} LINK_DEPENDS ${arg_EXPORTS}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  ringfuse_configure(${target})
  ringfuse_install(${target} lib ${arg_COMPONENT} EXPORT ringfuse)
endfunction()
