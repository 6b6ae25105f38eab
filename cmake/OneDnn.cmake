# Gives the target pirogue::dnnl: a copy of oneDNN in lib/pirogue/private, under a name of its own.
#
# A process gets one library of each name. Paddle brings another libdnnl.so.3, and conda-forge's oneDNN needs the newer
# libstdc++ that lies beside it, while the program that loads Pirogue has the system's already. So that is copied too.
#
# The copy calls pirogue_gomp (kernels/onednn/openmp) in place of libgomp, and so runs on Pirogue's thread pool. The
# calls are renamed, or a libgomp that PyTorch or Paddle has made global would take them.
include(CMakeDependentOption)
cmake_dependent_option(PIROGUE_ONEDNN "Build the oneDNN back end" ON "CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64" OFF)
if(NOT PIROGUE_ONEDNN)
  return()
endif()

find_library(DNNL_LIBRARY dnnl)
if(NOT DNNL_LIBRARY)
  # As under `pip install`, whose PYTHONPATH hides pip.
  find_package(Python REQUIRED COMPONENTS Interpreter)
  execute_process(COMMAND env -u PYTHONPATH ${PROJECT_SOURCE_DIR}/scripts/install-onednn ${PROJECT_BINARY_DIR}/deps/onednn
                          ${Python_EXECUTABLE} COMMAND_ERROR_IS_FATAL ANY)
  find_library(DNNL_LIBRARY dnnl HINTS ${PROJECT_BINARY_DIR}/deps/onednn/lib REQUIRED)
endif()
cmake_path(SET prefix NORMALIZE ${DNNL_LIBRARY}/../..)
find_path(DNNL_INCLUDE_DIR oneapi/dnnl/dnnl.hpp HINTS ${prefix}/include REQUIRED)
file(GLOB PIROGUE_ONEDNN_LICENCES ${prefix}/share/doc/dnnl/[LT]* ${prefix}/share/licenses/libstdc++/*
     ${prefix}/lib/python*/site-packages/onednn_cpu_gomp-*/LICENSE*)
find_program(PATCHELF patchelf REQUIRED)

set(dnnl_copy ${PIROGUE_PRIVATE_DIR}/libpirogue_dnnl.so)
add_custom_command(
  OUTPUT ${dnnl_copy}
  COMMAND ${PROJECT_SOURCE_DIR}/scripts/copy-onednn ${PATCHELF} ${DNNL_LIBRARY} ${PIROGUE_PRIVATE_DIR}
  DEPENDS ${DNNL_LIBRARY} scripts/copy-onednn
  VERBATIM)
add_custom_target(pirogue_dnnl_copy DEPENDS ${dnnl_copy})

add_library(pirogue::dnnl SHARED IMPORTED GLOBAL)
set_target_properties(pirogue::dnnl PROPERTIES IMPORTED_LOCATION ${dnnl_copy} IMPORTED_SONAME libpirogue_dnnl.so
                                               INTERFACE_INCLUDE_DIRECTORIES ${DNNL_INCLUDE_DIR})
add_dependencies(pirogue::dnnl pirogue_dnnl_copy)
