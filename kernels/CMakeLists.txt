pirogue_layer(pirogue_kernels FOLDERS . fused reference PUBLIC pirogue_dialects PRIVATE OpenMP::OpenMP_CXX)

pirogue_backend(onednn ${DNNL_LIBRARY})
target_include_directories(pirogue_onednn SYSTEM PRIVATE ${DNNL_INCLUDE_DIR})

find_package(LLVM 19.1 REQUIRED CONFIG HINTS /usr/lib/llvm-19)
pirogue_backend(llvm LLVM)
target_include_directories(pirogue_llvm SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
