find_package(GTest REQUIRED CONFIG)
include(GoogleTest)

pirogue_sources(sources . *)
add_executable(pirogue_tests ${sources})
target_link_libraries(pirogue_tests PRIVATE pirogue_arrays pirogue_schema nlohmann_json::nlohmann_json GTest::gmock_main)
add_dependencies(pirogue_tests pirogue_cli)
# The work is done in the product's libraries, so optimising the tests would only slow their build.
target_compile_options(pirogue_tests PRIVATE -O0)
target_compile_definitions(pirogue_tests PRIVATE PIROGUE_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                                                 PIROGUE_CLI="$<TARGET_FILE:pirogue_cli>"
                                                 PIROGUE_CXX="${CMAKE_CXX_COMPILER}")
# -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON turns this off, as clang-tidy needs.
target_precompile_headers(pirogue_tests PRIVATE <gmock/gmock.h> <gtest/gtest.h> <algorithm> <cmath> <filesystem>
                                                <fmt/core.h> <random>)

# Tests run side by side, so idle OpenMP threads must not spin.
gtest_discover_tests(pirogue_tests NO_PRETTY_VALUES DISCOVERY_TIMEOUT 60
                     PROPERTIES TIMEOUT 120 ENVIRONMENT OMP_WAIT_POLICY=passive)

# What generates code or picks an instruction set, once more as an older CPU would run it.
foreach(isa avx2 baseline)
  add_test(NAME Kernels.${isa} COMMAND pirogue_tests --gtest_brief=1 --gtest_filter=*Halves*:*Functions*:Fus*:Depthwise*)
  set_tests_properties(Kernels.${isa} PROPERTIES TIMEOUT 240 ENVIRONMENT "OMP_WAIT_POLICY=passive;PIROGUE_MAX_ISA=${isa}")
endforeach()
