# Writes the public headers into include/pirogue of the build folder: those of tools/api that users name, and all that
# they include. There, each is found under pirogue/, so that no folder of ours hides one of the user's.
set(PIROGUE_INCLUDE_DIR ${PROJECT_BINARY_DIR}/include)

function(pirogue_write_headers)
  set(pending tools/api/pirogue.h tools/api/model.h tools/api/session.h tools/api/graph.h tools/api/training.h
              tools/api/plugin.h tools/api/backend.h)
  set(include_line "#include \"([^\"]+)\"")
  while(pending)
    list(POP_FRONT pending header)
    if(header IN_LIST seen)
      continue()
    endif()
    list(APPEND seen ${header})
    file(READ ${header} text)
    string(SHA256 hash "${hash}${text}")

    string(REGEX MATCHALL "${include_line}" included "${text}")
    list(TRANSFORM included REPLACE "${include_line}" "\\1")
    list(APPEND pending ${included})

    string(REPLACE "#include \"tools/api/" "#include \"" text "${text}")
    string(REGEX REPLACE "${include_line}" "#include <pirogue/\\1>" text "${text}")
    string(REPLACE tools/api/ "" name ${header})
    file(CONFIGURE OUTPUT ${PIROGUE_INCLUDE_DIR}/pirogue/${name} CONTENT "@text@" @ONLY)
  endwhile()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${seen})

  string(SUBSTRING ${hash} 0 8 hash)
  configure_file(cmake/version.h.in ${PIROGUE_INCLUDE_DIR}/pirogue/version.h @ONLY)
endfunction()

pirogue_write_headers()
