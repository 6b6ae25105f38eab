if(PIROGUE_ONEDNN)
  add_subdirectory(onednn/openmp)
  add_subdirectory(onednn/loader)
  pirogue_backend(onednn pirogue::dnnl pirogue_gomp)
  set_target_properties(pirogue_onednn PROPERTIES PREFIX libpirogue_ LIBRARY_OUTPUT_DIRECTORY ${PIROGUE_PRIVATE_DIR})
endif()

find_package(LLVM 19.1 REQUIRED CONFIG HINTS /usr/lib/llvm-19)
# The shared libLLVM holds every target, and takes longer to load than a model does.
llvm_map_components_to_libnames(llvm_libraries orcjit X86CodeGen AArch64CodeGen)
add_subdirectory(llvm/prebuild)
pirogue_backend(llvm ${llvm_libraries})
target_sources(pirogue_llvm PRIVATE $<TARGET_OBJECTS:pirogue_drivers>)
# Much of the time to load it goes to relocating the tables of LLVM's code generators.
target_link_options(pirogue_llvm PRIVATE LINKER:--gc-sections $<$<STREQUAL:${CMAKE_SYSTEM_PROCESSOR},x86_64>:LINKER:-z,pack-relative-relocs>)
target_include_directories(pirogue_llvm SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
if(PIROGUE_SANITIZE)
  # That check reads a signature in front of each function that is called, and generated code has none.
  target_compile_options(pirogue_llvm PRIVATE -fno-sanitize=function)
endif()

if(PIROGUE_HAS_CUDA)
  pirogue_backend(cuda CUDA::cudart CUDA::nvrtc CUDA::cublasLt ${CUDNN_LIBRARY})
  target_include_directories(pirogue_cuda SYSTEM PRIVATE ${CUDNN_INCLUDE_DIR})
  # Only a program that asks for the device loads NVIDIA's libraries.
  set_target_properties(pirogue_cuda PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/pirogue/devices)
  file(GLOB device_sources CONFIGURE_DEPENDS cuda/device/*)
  pirogue_embed(pirogue_cuda device_sources.inc ${device_sources})
endif()

if(PIROGUE_HAS_VULKAN)
  pirogue_backend(vulkan -Wl,--start-group ${SHADERC_PARTS} -Wl,--end-group ${CMAKE_DL_LIBS})
  target_link_options(pirogue_vulkan PRIVATE LINKER:--gc-sections LINKER:--no-undefined)
  target_include_directories(pirogue_vulkan SYSTEM PRIVATE ${VULKAN_INCLUDE_DIR} ${SHADERC_INCLUDE_DIRS})
  target_compile_definitions(pirogue_vulkan PRIVATE PIROGUE_SHADERC_VERSION="${SHADERC_VERSION}")
  set_target_properties(pirogue_vulkan PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/pirogue/devices)
  file(GLOB shader_sources CONFIGURE_DEPENDS vulkan/shaders/*)
  pirogue_embed(pirogue_vulkan shader_sources.inc ${shader_sources})
endif()

if(PIROGUE_HAS_MPI)
  add_subdirectory(mpi)
endif()
