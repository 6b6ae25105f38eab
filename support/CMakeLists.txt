pirogue_layer(pirogue_support FOLDERS . PUBLIC fmt::fmt PRIVATE OpenMP::OpenMP_CXX)
target_include_directories(pirogue_support PUBLIC ${PROJECT_SOURCE_DIR} ${PIROGUE_INCLUDE_DIR})
