# The C++ files at some paths, which are files or folders, but for those that a layer has already.
function(pirogue_sources result)
  list(TRANSFORM ARGN APPEND /*.cc OUTPUT_VARIABLE patterns)
  list(TRANSFORM patterns REPLACE "\\.cc/\\*\\.cc$" .cc)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  list(TRANSFORM sources REPLACE "/\\./" /)
  get_property(taken GLOBAL PROPERTY PIROGUE_LAYER_SOURCES)
  list(REMOVE_ITEM sources ${taken})
  set(${result} ${sources} PARENT_SCOPE)
endfunction()

# Objects that several libraries may link, from the files of FOLDERS.
function(pirogue_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "FOLDERS;FILES;PUBLIC;PRIVATE")
  pirogue_sources(sources ${arg_FOLDERS} ${arg_FILES})
  set_property(GLOBAL APPEND PROPERTY PIROGUE_LAYER_SOURCES ${sources})
  add_library(${name} OBJECT ${sources})
  target_link_libraries(${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
endfunction()

# Has TARGET export only what the current folder's exports.map names.
function(pirogue_exports target)
  set(map ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  target_link_options(${target} PRIVATE LINKER:--version-script=${map})
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${map})
endfunction()

# A loadable back end, lib/pirogue/NAME.so, from the folder of that name and its subfolders, except those that
# `add_subdirectory` has added.
function(pirogue_backend name)
  pirogue_sources(sources ${name} ${name}/*)
  get_directory_property(subdirectories SUBDIRECTORIES)
  foreach(subdirectory ${subdirectories})
    file(GLOB own_sources ${subdirectory}/*.cc)
    list(REMOVE_ITEM sources ${own_sources})
  endforeach()
  add_library(pirogue_${name} MODULE ${sources})
  set_target_properties(pirogue_${name} PROPERTIES OUTPUT_NAME ${name} PREFIX "" CXX_VISIBILITY_PRESET hidden
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/pirogue)
  target_link_libraries(pirogue_${name} PRIVATE pirogue ${ARGN})
  pirogue_exports(pirogue_${name})
  set_property(GLOBAL APPEND PROPERTY PIROGUE_BACKENDS pirogue_${name})
endfunction()

# Writes FILE for TARGET to include: a {"name", "text"} pair for each of the other files.
function(pirogue_embed target file)
  set(pairs "")
  foreach(path ${ARGN})
    file(READ ${path} text)
    cmake_path(GET path FILENAME name)
    string(APPEND pairs "{\"${name}\", R\"embedded(${text})embedded\"},\n")
  endforeach()
  file(CONFIGURE OUTPUT embedded/${file} CONTENT "@pairs@" @ONLY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded)
endfunction()
