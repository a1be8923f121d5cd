# A project of its own, against an installed ringfuse: cmake -S examples -B out -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.22)
project(ringfuse_examples LANGUAGES C CXX)

if(NOT TARGET ringfuse::ringfuse)
  find_package(ringfuse 0.1 REQUIRED)
endif()

add_executable(spirals spirals.cpp)
target_link_libraries(spirals PRIVATE ringfuse::ringfuse)

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED COMPONENTS CXX)
add_executable(heat heat.cpp)
target_link_libraries(heat PRIVATE ringfuse::ringfuse MPI::MPI_CXX)

add_executable(average average.c)
target_link_libraries(average PRIVATE ringfuse::c)
