set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(PIROGUE_PRIVATE_DIR ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/pirogue/private)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

# Designated initialisers leave fields out on purpose. GCC 12 reports overlaps in std::string that are not there.
add_compile_options(-Wall -Wextra -Werror -Wno-missing-field-initializers $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>
                    -fno-semantic-interposition -ffunction-sections -fdata-sections)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  # As on x86-64, a char has a sign and a product is rounded before it is added. GCC notes an old change of its ABI.
  add_compile_options(-fsigned-char -ffp-contract=off -Wno-psabi)
endif()
set(PIROGUE_SANITIZE "" CACHE STRING "What to give to clang's -fsanitize")
if(PIROGUE_SANITIZE)
  # clang finds deprecated calls in GCC's library.
  add_compile_options(-fsanitize=${PIROGUE_SANITIZE} -fno-sanitize-recover=all -O1 -gline-tables-only
                      -Wno-deprecated-declarations)
  add_link_options(-fsanitize=${PIROGUE_SANITIZE})
endif()

# Generated code is cached under the hashes of the libraries that generate it.
add_link_options(LINKER:--build-id)

find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

if(PIROGUE_SANITIZE)
  add_library(pirogue_fmt_for_clang SHARED cmake/fmt_for_clang.cc)
  target_link_libraries(pirogue_fmt_for_clang PRIVATE fmt::fmt)
  link_libraries($<BUILD_INTERFACE:pirogue_fmt_for_clang>)
endif()
