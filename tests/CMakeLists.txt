find_package(GTest REQUIRED CONFIG)
include(GoogleTest)

pirogue_layer(pirogue_test_support FOLDERS support PUBLIC pirogue pirogue_schema nlohmann_json::nlohmann_json GTest::gmock)
set(cli $<TARGET_FILE:pirogue_cli>)
set(timeout 120)
if(CMAKE_CROSSCOMPILING_EMULATOR)
  # A program that the emulator runs cannot start another of its kind.
  list(JOIN CMAKE_CROSSCOMPILING_EMULATOR " " emulator)
  file(GENERATE OUTPUT emulated/pirogue CONTENT "#!/bin/sh\nexec ${emulator} '${cli}' \"$@\"\n"
       FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
  set(cli ${CMAKE_CURRENT_BINARY_DIR}/emulated/pirogue)
  set(timeout 1200)
  # qemu's own thread spoils a count of threads, and it aborts on a new thread after a fork beside others.
  list(APPEND left_out ThreadPool.IdleCallersHoldNoThreads ThreadPool.SynchronizedTasks* ThreadPool.WorksInAChild*)
endif()
if(NOT PIROGUE_ONEDNN)
  target_compile_definitions(pirogue_test_support PUBLIC PIROGUE_WITHOUT_ONEDNN)
  list(APPEND left_out OneDnn* */OneDnn* */Backward* BackwardKernels.TakeEvery* *Halves.RunOnTheFastKernels*
       *RecurrentLayer.AsALoop* Cli.TheManualsPageOfOps*)
endif()
if(left_out)
  list(JOIN left_out : left_out)
  set(filter TEST_FILTER -${left_out})
endif()
# The work is done in the product's libraries, so optimising the tests would only slow their build.
target_compile_options(pirogue_test_support PUBLIC -O0)
target_compile_definitions(pirogue_test_support PUBLIC PIROGUE_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                                                       PIROGUE_CLI="${cli}"
                                                       PIROGUE_INCLUDE_DIR="${PIROGUE_INCLUDE_DIR}"
                                                       PIROGUE_CXX="${CMAKE_CXX_COMPILER}")
# -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON turns this off, as clang-tidy needs.
target_precompile_headers(pirogue_test_support PUBLIC <gmock/gmock.h> <gtest/gtest.h> <algorithm> <cmath> <filesystem>
                                                      <fmt/core.h> <random>)

# Tests run side by side, so idle workers must not spin. Their generated code stays out of the user's cache.
set(environment OMP_WAIT_POLICY=passive PIROGUE_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache)

# A program of the tests in some folders.
function(pirogue_tests name)
  pirogue_sources(sources ${ARGN})
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE pirogue_test_support pirogue_schema GTest::gmock_main)
  add_dependencies(${name} pirogue_cli)
  gtest_discover_tests(${name} ${filter} NO_PRETTY_VALUES DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT ${timeout})
  # Discovery cannot pass on a list, so a script that ctest reads after it does.
  set(script ${CMAKE_CURRENT_BINARY_DIR}/${name}_environment.cmake)
  file(WRITE ${script} "set_tests_properties(\${${name}_TESTS} PROPERTIES ENVIRONMENT \"${environment}\")\n")
  set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES ${script})
endfunction()

pirogue_tests(pirogue_tests . dialects executor kernels pir tools translator)
target_sources(pirogue_tests PRIVATE fuzz/mutation_test.cc fuzz/mutations.cc fuzz/targets.cc)
# A program of its own, so that ThreadSanitizer's build is short.
pirogue_tests(pirogue_serving_tests serving)

# That this links shows that the runtime needs no IR, dialect, pass or LLVM.
add_executable(pirogue_runtime_tests runtime/runner_test.cc)
target_compile_options(pirogue_runtime_tests PRIVATE -O0)
target_link_libraries(pirogue_runtime_tests PRIVATE pirogue_thunks pirogue_support GTest::gmock_main ${CMAKE_DL_LIBS})
add_test(NAME Runtime COMMAND pirogue_runtime_tests --gtest_brief=1)

# It links only in the build of `make sanitize`.
add_executable(pirogue_fuzzer EXCLUDE_FROM_ALL fuzz/fuzzer.cc fuzz/mutations.cc fuzz/targets.cc)
target_link_libraries(pirogue_fuzzer PRIVATE pirogue_test_support pirogue_schema -fsanitize=fuzzer)

# Plug-ins, as built outside the tree: the examples, one with all else that a plug-in may add, and one of another version.
add_library(pirogue_demo_plugin MODULE ../examples/plugin/demo.cc)
add_library(pirogue_fusing_plugin MODULE ../examples/plugin/fusing.cc)
add_library(pirogue_full_plugin MODULE plugins/full.cc)
add_library(pirogue_stale_plugin MODULE plugins/stale.cc)
foreach(plugin demo fusing full stale)
  set_target_properties(pirogue_${plugin}_plugin PROPERTIES OUTPUT_NAME ${plugin} LIBRARY_OUTPUT_DIRECTORY plugins)
  target_compile_options(pirogue_${plugin}_plugin PRIVATE -O0)
  target_link_libraries(pirogue_${plugin}_plugin PRIVATE pirogue)
  add_dependencies(pirogue_tests pirogue_${plugin}_plugin)
endforeach()
target_compile_definitions(pirogue_test_support PUBLIC PIROGUE_PLUGINS="${CMAKE_CURRENT_BINARY_DIR}/plugins")
# These are here for clang-tidy; .ci/installed runs them.
add_library(pirogue_examples OBJECT EXCLUDE_FROM_ALL ../examples/cpp/collatz.cc ../examples/cpp/run_model.cc)
target_link_libraries(pirogue_examples PRIVATE pirogue)

if(PIROGUE_PYTHON)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  # Those that need PyTorch are `make test-torch`.
  add_test(NAME Python COMMAND ${Python_EXECUTABLE} -m pytest -q tests/python --ignore-glob=*/test_torch_*.py)
  add_test(NAME RandomGraphs COMMAND ${Python_EXECUTABLE} -m tests.random_graphs --count 300)
  add_test(NAME RandomGraphs.compiled COMMAND ${Python_EXECUTABLE} -m tests.random_graphs --count 60 --compiled)
  set(variables ${environment} PYTHONPATH=${PROJECT_BINARY_DIR}/python PIROGUE_PLUGINS=${CMAKE_CURRENT_BINARY_DIR}/plugins)
  set_tests_properties(Python RandomGraphs RandomGraphs.compiled PROPERTIES TIMEOUT 1200 ENVIRONMENT "${variables}"
                       WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endif()

# What generates code or picks an instruction set, once more as an older CPU would run it.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  set(isas_of_integers baseline)
else()
  set(isas avx2 baseline)
  set(isas_of_integers avx2_vnni avx512_core)
endif()
foreach(isa ${isas})
  add_test(NAME Kernels.${isa} COMMAND pirogue_tests --gtest_brief=1
                                       --gtest_filter=*Halves*:*Functions*:Fus*:Depthwise*:Separable*:*Generated*:Winograd*:Attention*:Rope*:Narrow*:Integer*:Quantize*)
  set_tests_properties(Kernels.${isa} PROPERTIES TIMEOUT 240 ENVIRONMENT "${environment};PIROGUE_MAX_ISA=${isa}")
endforeach()
foreach(isa ${isas_of_integers})
  add_test(NAME Kernels.${isa} COMMAND pirogue_tests --gtest_brief=1 --gtest_filter=Integer*:Quantize*)
  set_tests_properties(Kernels.${isa} PROPERTIES TIMEOUT 240 ENVIRONMENT "${environment};PIROGUE_MAX_ISA=${isa}")
endforeach()

if(PIROGUE_HAS_CUDA)
  add_subdirectory(simulator)

  # These need the toolkit, and no GPU.
  pirogue_tests(pirogue_cuda_tests cuda)
  target_compile_definitions(pirogue_cuda_tests PRIVATE PIROGUE_NVCC="${CUDAToolkit_NVCC_EXECUTABLE}"
                                                        PIROGUE_SIMULATOR="$<TARGET_FILE:pirogue_simulator>")
  add_dependencies(pirogue_cuda_tests pirogue_simulator)

  # These are skipped where there is no GPU, and run on the simulated one too.
  pirogue_tests(pirogue_gpu_tests gpu)
  foreach(shard RANGE 3)
    set(variables ${environment} LD_PRELOAD=$<TARGET_FILE:pirogue_simulator> GTEST_TOTAL_SHARDS=4 GTEST_SHARD_INDEX=${shard})
    add_test(NAME SimulatedGpu.${shard} COMMAND pirogue_gpu_tests --gtest_brief=1)
    set_tests_properties(SimulatedGpu.${shard} PROPERTIES TIMEOUT 400 ENVIRONMENT "${variables}"
                                                          FAIL_REGULAR_EXPRESSION "SKIPPED")
  endforeach()
endif()

if(PIROGUE_HAS_VULKAN)
  # One process runs many tests, since it compiles each shader once.
  pirogue_sources(sources vulkan)
  add_executable(pirogue_vulkan_tests ${sources} gpu/tables.cc)
  target_link_libraries(pirogue_vulkan_tests PRIVATE pirogue_test_support pirogue_schema GTest::gmock_main)
  add_library(pirogue_failing_loader MODULE vulkan/loader/failing.cc)
  set_target_properties(pirogue_failing_loader PROPERTIES OUTPUT_NAME vulkan SUFFIX .so.1
                                                          LIBRARY_OUTPUT_DIRECTORY failing_loader)
  target_link_libraries(pirogue_failing_loader PRIVATE ${CMAKE_DL_LIBS})
  find_library(VULKAN_LOADER vulkan)
  target_compile_definitions(pirogue_failing_loader PRIVATE PIROGUE_REAL_LOADER="${VULKAN_LOADER}")
  target_compile_definitions(pirogue_vulkan_tests PRIVATE PIROGUE_FAILING_LOADER="$<TARGET_FILE_DIR:pirogue_failing_loader>")
  add_dependencies(pirogue_vulkan_tests pirogue_cli pirogue_failing_loader)

  # Any word from Khronos's layers fails a test, and so does their absence.
  function(pirogue_vulkan_test name filter)
    add_test(NAME Vulkan.${name} COMMAND pirogue_vulkan_tests --gtest_brief=1 --gtest_filter=${filter})
    set(variables ${environment} MESA_SHADER_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache ${ARGN}
                  VK_INSTANCE_LAYERS=VK_LAYER_KHRONOS_validation
                  VK_LAYER_ENABLES=VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT)
    set_tests_properties(Vulkan.${name} PROPERTIES TIMEOUT 300 ENVIRONMENT "${variables}"
                         FAIL_REGULAR_EXPRESSION "Validation (Error|Warning|Performance);SYNC-HAZARD;SKIPPED")
  endfunction()
  pirogue_vulkan_test(kernels Kernels/*:VulkanKernels.*)
  pirogue_vulkan_test(running -Kernels/*:VulkanKernels.*)
  pirogue_vulkan_test(without_features *ElementWise*/u8:*Layer*/Pointwise:*LoneOp*/Concat:*OddCounts*
                      PIROGUE_VULKAN_WITHOUT=storage8,storage16,float16,int64,float64,float_controls)
endif()

if(PIROGUE_HAS_MPI)
  set(definitions PIROGUE_MPIRUN="${MPIEXEC_EXECUTABLE}")
  if(PIROGUE_HAS_NCCL)
    add_library(pirogue_nccl_stand_in SHARED nccl/stand_in.cc)
    target_include_directories(pirogue_nccl_stand_in SYSTEM PRIVATE ${NCCL_INCLUDE_DIR} ${CUDAToolkit_INCLUDE_DIRS})
    add_dependencies(pirogue_tests pirogue_simulator pirogue_nccl_stand_in)
    list(APPEND definitions
         PIROGUE_NCCL_STAND_IN="$<TARGET_FILE:pirogue_simulator>:$<TARGET_FILE:pirogue_nccl_stand_in>")
  endif()
  set_source_files_properties(tools/data_parallel_test.cc PROPERTIES COMPILE_DEFINITIONS "${definitions}")
endif()
