add_library(pirogue_onednn_loader MODULE backend.cc)
set_target_properties(pirogue_onednn_loader PROPERTIES OUTPUT_NAME onednn PREFIX "" CXX_VISIBILITY_PRESET hidden
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/pirogue)
target_link_libraries(pirogue_onednn_loader PRIVATE pirogue)
pirogue_exports(pirogue_onednn_loader)
set_property(GLOBAL APPEND PROPERTY PIROGUE_BACKENDS pirogue_onednn_loader)
