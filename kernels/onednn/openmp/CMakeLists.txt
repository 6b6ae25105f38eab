add_library(pirogue_gomp SHARED bridge.cc)
set_target_properties(pirogue_gomp PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PIROGUE_PRIVATE_DIR})
target_link_libraries(pirogue_gomp PRIVATE pirogue)
pirogue_exports(pirogue_gomp)
