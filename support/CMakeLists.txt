pirogue_layer(pirogue_support FOLDERS . PUBLIC fmt::fmt PRIVATE ${CMAKE_DL_LIBS})
target_include_directories(pirogue_support PUBLIC ${PROJECT_SOURCE_DIR} ${PIROGUE_INCLUDE_DIR})
target_compile_options(pirogue_support PRIVATE -fopenmp-simd)
