find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind REQUIRED CONFIG HINTS ${Python_SITELIB}/nanobind/cmake)

pirogue_sources(sources .)
nanobind_add_module(pirogue_python NB_SUPPRESS_WARNINGS NB_DOMAIN pirogue ${sources})
target_link_libraries(pirogue_python PRIVATE pirogue)
add_dependencies(pirogue_python pirogue_cli)

# With PYTHONPATH=BUILD/python, the package is used where it is built.
set(package ${PROJECT_BINARY_DIR}/python/pirogue)
set_target_properties(pirogue_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package})
# PyTorch finds a back end by name through a distribution's entry points.
set(distribution ${package}-${PROJECT_VERSION}.dist-info)
file(WRITE ${distribution}/METADATA "Metadata-Version: 2.1\nName: pirogue\nVersion: ${PROJECT_VERSION}\n")
file(WRITE ${distribution}/entry_points.txt "[torch_dynamo_backends]\npirogue = pirogue.torch_backend:backend\n")
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/pirogue pirogue/*)
foreach(entry ${entries})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/pirogue/${entry} ${package}/${entry} SYMBOLIC)
endforeach()
