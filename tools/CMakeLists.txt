find_package(CLI11 REQUIRED)

pirogue_sources(api_sources api)
add_library(pirogue SHARED call_forms.cc engine.cc plugin_loader.cc startup.cc variants.cc ${api_sources})
set_target_properties(pirogue PROPERTIES SOVERSION 0)
pirogue_exports(pirogue)
target_compile_features(pirogue PUBLIC cxx_std_20)
target_link_libraries(pirogue PUBLIC fmt::fmt PRIVATE pirogue_support pirogue_pir pirogue_dialects pirogue_translator pirogue_kernels
                                                      pirogue_executor pirogue_runtime ${CMAKE_DL_LIBS})
target_include_directories(pirogue PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR};${PIROGUE_INCLUDE_DIR}>")

pirogue_layer(pirogue_compare FOLDERS compare PUBLIC pirogue)

# Of libraries that do not need each other, the one that is linked later is initialised first.
add_library(pirogue_spin SHARED short_spin.cc)
add_library(pirogue_short_spin INTERFACE)
target_link_libraries(pirogue_short_spin INTERFACE -Wl,--push-state,--no-as-needed gomp pirogue_spin -Wl,--pop-state)

pirogue_sources(cli_sources cli)
add_executable(pirogue_cli ${cli_sources})
set_target_properties(pirogue_cli PROPERTIES OUTPUT_NAME pirogue)
target_link_libraries(pirogue_cli PRIVATE pirogue_compare pirogue_short_spin CLI11::CLI11
                                          nlohmann_json::nlohmann_json)
get_property(backends GLOBAL PROPERTY PIROGUE_BACKENDS)
add_dependencies(pirogue_cli ${backends})
