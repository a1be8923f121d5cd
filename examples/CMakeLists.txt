# A project of its own, against an installed ringfuse: cmake -S examples -B out -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.22)
project(ringfuse_examples LANGUAGES C CXX)

# Fortran must be enabled before ringfuse is found, which then compiles its module.
include(CheckLanguage)
check_language(Fortran)
if(CMAKE_Fortran_COMPILER)
  enable_language(Fortran)
endif()

if(NOT TARGET ringfuse::ringfuse)
  find_package(ringfuse 0.1 REQUIRED)
endif()

add_executable(spirals spirals.cpp)
target_link_libraries(spirals PRIVATE ringfuse::ringfuse)

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED COMPONENTS C CXX)
add_executable(heat heat.cpp)
target_link_libraries(heat PRIVATE ringfuse::ringfuse MPI::MPI_CXX)

add_executable(average average.c)
target_link_libraries(average PRIVATE ringfuse::c)

add_executable(chemistry chemistry.c)
target_link_libraries(chemistry PRIVATE ringfuse::trainer MPI::MPI_C m)

if(TARGET ringfuse::fortran)
  find_package(MPI COMPONENTS Fortran)
endif()
if(TARGET ringfuse::fortran AND MPI_Fortran_HAVE_F08_MODULE)
  add_executable(plume plume.f90)
  target_link_libraries(plume PRIVATE ringfuse::fortran MPI::MPI_Fortran)
else()
  message(STATUS "Leaving out plume, which needs a Fortran compiler and MPI's mpi_f08 module")
endif()
