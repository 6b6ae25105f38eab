find_package(CLI11 REQUIRED)

pirogue_sources(api_sources api)
add_library(pirogue SHARED engine.cc plugin_loader.cc shape_errors.cc specialisation.cc variants.cc ${api_sources})
set_target_properties(pirogue PROPERTIES SOVERSION 0)
pirogue_exports(pirogue)
# The pool's threads never end, so their code must stay loaded.
target_link_options(pirogue PRIVATE LINKER:-z,nodelete)
target_compile_features(pirogue PUBLIC cxx_std_20)
target_link_libraries(pirogue PUBLIC fmt::fmt PRIVATE pirogue_support pirogue_pir pirogue_dialects pirogue_translator pirogue_kernels
                                                      pirogue_executor pirogue_runtime)
target_include_directories(pirogue PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR};${PIROGUE_INCLUDE_DIR}>")

pirogue_layer(pirogue_compare FOLDERS compare PUBLIC pirogue)

add_subdirectory(cli/media)
pirogue_sources(cli_sources cli)
add_executable(pirogue_cli ${cli_sources})
set_target_properties(pirogue_cli PROPERTIES OUTPUT_NAME pirogue)
target_link_libraries(pirogue_cli PRIVATE pirogue_compare CLI11::CLI11 nlohmann_json::nlohmann_json)
get_property(backends GLOBAL PROPERTY PIROGUE_BACKENDS)
add_dependencies(pirogue_cli pirogue_media ${backends})
