pirogue_sources(sources . api)
add_library(pirogue SHARED ${sources})
set_target_properties(pirogue PROPERTIES SOVERSION 0)
pirogue_exports(pirogue)
# The pool's threads never end, so their code must stay loaded.
target_link_options(pirogue PRIVATE LINKER:-z,nodelete)
target_compile_features(pirogue PUBLIC cxx_std_20)
target_link_libraries(pirogue PUBLIC fmt::fmt PRIVATE ${PIROGUE_RUNTIME_LAYERS} pirogue_arrays pirogue_dialects
                                                      pirogue_translator pirogue_executor)
target_include_directories(pirogue PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR};${PIROGUE_INCLUDE_DIR}>")

pirogue_layer(pirogue_compare FOLDERS compare PUBLIC pirogue)

add_subdirectory(cli/media)
pirogue_sources(cli_sources cli)
add_executable(pirogue_cli ${cli_sources} $<TARGET_OBJECTS:pirogue_commands>)
set_target_properties(pirogue_cli PROPERTIES OUTPUT_NAME pirogue)
target_link_libraries(pirogue_cli PRIVATE pirogue_compare CLI11::CLI11 nlohmann_json::nlohmann_json)
get_property(backends GLOBAL PROPERTY PIROGUE_BACKENDS)
add_dependencies(pirogue_cli pirogue_media pirogue_run ${backends})
