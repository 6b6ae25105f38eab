find_package(PkgConfig REQUIRED)
pkg_check_modules(codecs REQUIRED IMPORTED_TARGET libexif libjpeg libpng sndfile yaml-cpp)

# The program loads this when it first meets a picture or a sound.
pirogue_sources(sources .)
add_library(pirogue_media MODULE ${sources})
set_target_properties(pirogue_media PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PIROGUE_PRIVATE_DIR})
target_link_libraries(pirogue_media PRIVATE pirogue PkgConfig::codecs)
pirogue_exports(pirogue_media)
