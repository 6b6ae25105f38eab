cmake_minimum_required(VERSION 3.22)
project(Pirogue VERSION 0.1.0 LANGUAGES C CXX)

option(PIROGUE_TESTS "Build the tests" ON)
option(PIROGUE_RUNTIME_ONLY "Build only what runs a compiled model, which needs no LLVM" OFF)
option(PIROGUE_PYTHON "Build the Python module, which needs nanobind" OFF)

include(cmake/Settings.cmake)
include(cmake/Headers.cmake)
include(cmake/Targets.cmake)

add_subdirectory(support)
add_subdirectory(pir)
include(cmake/Runtime.cmake)
if(PIROGUE_RUNTIME_ONLY)
  return()
endif()

include(cmake/Cuda.cmake)
include(cmake/Mpi.cmake)
include(cmake/OneDnn.cmake)
include(cmake/Vulkan.cmake)

add_subdirectory(dialects)
add_subdirectory(translator)
add_subdirectory(kernels)
add_subdirectory(executor)
add_subdirectory(tools)
if(PIROGUE_PYTHON)
  add_subdirectory(tools/python)
endif()

include(cmake/Install.cmake)

if(PIROGUE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
