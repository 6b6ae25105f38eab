# Compiles the common microkernels, for NEON, or for AVX2 and AVX-512 as far as this machine has them.
add_executable(pirogue_prebuild main.cc)
set_target_properties(pirogue_prebuild PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(pirogue_prebuild PRIVATE pirogue)

set(isas avx2 avx512)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  set(isas baseline)
endif()
foreach(isa ${isas})
  list(APPEND prebuild COMMAND ${CMAKE_COMMAND} -E env PIROGUE_MAX_ISA=${isa} ${CMAKE_CROSSCOMPILING_EMULATOR}
       $<TARGET_FILE:pirogue_prebuild> $<TARGET_FILE:pirogue_llvm>)
endforeach()
add_custom_command(
  OUTPUT prebuilt.stamp
  COMMAND ${CMAKE_COMMAND} -E make_directory ${PIROGUE_PRIVATE_DIR}
  ${prebuild}
  COMMAND ${CMAKE_COMMAND} -E touch prebuilt.stamp
  DEPENDS pirogue pirogue_llvm pirogue_prebuild
  VERBATIM)
add_custom_target(pirogue_microkernels DEPENDS prebuilt.stamp)
set_property(GLOBAL APPEND PROPERTY PIROGUE_BACKENDS pirogue_microkernels)
