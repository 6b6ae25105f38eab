# What runs a compiled file: libpirogue_runtime, shared and static, and the program pirogue-run. They link the same objects
# as libpirogue, and the linker drops the functions that only the compiler calls.
include(GNUInstallDirs)
find_package(CLI11 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(libzip REQUIRED IMPORTED_TARGET GLOBAL libzip)

# It links with support/ alone.
pirogue_layer(pirogue_thunks FOLDERS executor/runtime PUBLIC pirogue_support)

# What is large and touches no tensor's elements: the definitions of the ops, and the library's interface for running.
pirogue_layer(
  pirogue_ops
  FOLDERS dialects/cf dialects/kernel dialects/tensor tools/compiled_file
  FILES dialects/tensor/transforms/tie_embeddings.cc executor/analysis/timeline.cc tools/api/c_api.cc
        tools/api/load_compiled.cc tools/api/option_values.cc tools/api/session_ports.cc
  PUBLIC pirogue_pir)
target_compile_options(pirogue_ops PRIVATE $<$<CONFIG:Release>:-Os>)

pirogue_layer(
  pirogue_core
  FOLDERS dialects/expr dialects/expr/transforms kernels kernels/fused kernels/reference
  FILES executor/analysis/likely_shapes.cc executor/compiled_kernels.cc executor/executable.cc executor/offsets.cc
        tools/api/model.cc tools/api/session.cc tools/executables.cc
  PUBLIC pirogue_pir)
target_compile_options(pirogue_core PRIVATE -fopenmp-simd)

# The back end `llvm` links the drivers too, with the JIT in place of `precompiled`.
set(drivers attention conv gemm integer native recurrent sampling drivers.cc policy.cc jit/kernel_builder.cc)
list(TRANSFORM drivers PREPEND kernels/llvm/)
pirogue_layer(pirogue_drivers FOLDERS ${drivers} PUBLIC pirogue_pir)
pirogue_layer(pirogue_precompiled FOLDERS kernels/llvm/precompiled PUBLIC pirogue_pir)
set_target_properties(pirogue_drivers pirogue_precompiled PROPERTIES CXX_VISIBILITY_PRESET hidden)
# Without the second, GCC vectorises no loop that selects between the results of arithmetic.
target_compile_options(pirogue_drivers PRIVATE -fopenmp-simd -fno-trapping-math)
if(PIROGUE_SANITIZE)
  # That check reads a signature in front of each function that is called, and generated code has none.
  target_compile_options(pirogue_drivers PRIVATE -fno-sanitize=function)
  target_compile_options(pirogue_core PRIVATE -fno-sanitize=function)
endif()
set(PIROGUE_RUNTIME_LAYERS pirogue_support pirogue_pir pirogue_thunks pirogue_ops pirogue_core pirogue_drivers pirogue_precompiled)

# The commands `run` and `bench`, for both programs.
pirogue_layer(pirogue_arrays FILES translator/arrays/npy.cc translator/arrays/npz.cc PUBLIC pirogue_support
              PRIVATE PkgConfig::libzip)
set(commands bench calls destination flags literal load_media picture_flags pictures png_output profile progress resize
             run sounds summary)
list(TRANSFORM commands REPLACE ".+" "tools/cli/\\0.cc")
pirogue_layer(pirogue_commands FILES ${commands} PUBLIC pirogue_support CLI11::CLI11 PRIVATE nlohmann_json::nlohmann_json)

pirogue_layer(pirogue_fmt FILES cmake/fmt.cc PRIVATE fmt::fmt)
set(objects ${PIROGUE_RUNTIME_LAYERS} pirogue_fmt)
list(TRANSFORM objects REPLACE ".+" "$<TARGET_OBJECTS:\\0>")

add_executable(pirogue_run tools/runtime/main.cc ${objects} $<TARGET_OBJECTS:pirogue_arrays> $<TARGET_OBJECTS:pirogue_commands>)
set_target_properties(pirogue_run PROPERTIES OUTPUT_NAME pirogue-run)
target_include_directories(pirogue_run PRIVATE ${PROJECT_SOURCE_DIR} ${PIROGUE_INCLUDE_DIR})
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
target_compile_definitions(pirogue_run PRIVATE PIROGUE_BIN_TO_LIB="${bin_to_lib}")
target_link_libraries(pirogue_run PRIVATE CLI11::CLI11 PkgConfig::libzip)
target_link_options(pirogue_run PRIVATE LINKER:--gc-sections)

# The libraries have each function of the C interface but those that compile.
file(STRINGS tools/api/pirogue.h exports REGEX "^[a-z].* pirogue_[a-z_]+\\(")
list(TRANSFORM exports REPLACE ".* (pirogue_[a-z_]+)\\(.*" "\\1")
list(REMOVE_ITEM exports pirogue_model_load pirogue_model_load_bytes)
file(CONFIGURE OUTPUT runtime/exports.map CONTENT "{ global: @exports@; local: *; };\n")

add_library(pirogue_runtime SHARED ${objects})
set_target_properties(pirogue_runtime PROPERTIES SOVERSION 0 LINK_DEPENDS ${PROJECT_BINARY_DIR}/runtime/exports.map)
# The pool's threads never end, so their code must stay loaded.
target_link_options(pirogue_runtime PRIVATE LINKER:--version-script=${PROJECT_BINARY_DIR}/runtime/exports.map
                    LINKER:--gc-sections LINKER:-z,nodelete $<$<NOT:$<BOOL:${PIROGUE_SANITIZE}>>:LINKER:--no-undefined>)
target_include_directories(pirogue_runtime INTERFACE $<BUILD_INTERFACE:${PIROGUE_INCLUDE_DIR}>)

# One object, in which all other symbols are local, so that they cannot clash with a program's own.
set(script ${PROJECT_SOURCE_DIR}/tools/runtime/sections.ld)
list(TRANSFORM exports PREPEND --undefined= OUTPUT_VARIABLE roots)
list(TRANSFORM exports PREPEND --keep-global-symbol= OUTPUT_VARIABLE globals)
add_custom_command(
  OUTPUT runtime/runtime.o
  COMMAND ${CMAKE_LINKER} --relocatable --gc-sections --force-group-allocation --script ${script} ${roots} ${objects}
          -o runtime/runtime.o
  # objcopy makes no GNU unique symbol local until it is weak.
  COMMAND ${CMAKE_NM} --defined-only --extern-only --format=just-symbols runtime/runtime.o > runtime/defined.txt
  COMMAND ${CMAKE_OBJCOPY} --weaken-symbols=runtime/defined.txt runtime/runtime.o
  COMMAND ${CMAKE_OBJCOPY} ${globals} --strip-unneeded runtime/runtime.o
  DEPENDS ${objects} ${script}
  COMMAND_EXPAND_LISTS VERBATIM)
add_library(pirogue_runtime_static STATIC ${PROJECT_BINARY_DIR}/runtime/runtime.o)
set_target_properties(pirogue_runtime_static PROPERTIES OUTPUT_NAME pirogue_runtime LINKER_LANGUAGE CXX
                                                        ARCHIVE_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
target_include_directories(pirogue_runtime_static INTERFACE $<BUILD_INTERFACE:${PIROGUE_INCLUDE_DIR}>)
