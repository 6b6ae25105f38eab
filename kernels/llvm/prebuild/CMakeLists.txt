# Compiles the common microkernels, for AVX2 and AVX-512 as far as this machine has them.
add_executable(pirogue_prebuild main.cc)
set_target_properties(pirogue_prebuild PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(pirogue_prebuild PRIVATE pirogue)

set(prebuild $<TARGET_FILE:pirogue_prebuild> $<TARGET_FILE:pirogue_llvm>)
add_custom_command(
  OUTPUT prebuilt.stamp
  COMMAND ${CMAKE_COMMAND} -E make_directory ${PIROGUE_PRIVATE_DIR}
  COMMAND ${CMAKE_COMMAND} -E env PIROGUE_MAX_ISA=avx2 ${prebuild}
  COMMAND ${CMAKE_COMMAND} -E env PIROGUE_MAX_ISA=avx512 ${prebuild}
  COMMAND ${CMAKE_COMMAND} -E touch prebuilt.stamp
  DEPENDS pirogue pirogue_llvm pirogue_prebuild
  VERBATIM)
add_custom_target(pirogue_microkernels DEPENDS prebuilt.stamp)
set_property(GLOBAL APPEND PROPERTY PIROGUE_BACKENDS pirogue_microkernels)
