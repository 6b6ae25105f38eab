find_package(Protobuf REQUIRED)

# libpirogue keeps the schemas to itself, and the tests have a copy.
add_library(pirogue_schema STATIC)
foreach(schema paddle/program_desc onnx/model)
  add_custom_command(
    OUTPUT ${schema}.pb.cc ${schema}.pb.h
    COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR} --cpp_out ${PROJECT_BINARY_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/${schema}.proto
    DEPENDS ${schema}.proto)
  target_sources(pirogue_schema PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${schema}.pb.cc)
endforeach()
set_target_properties(pirogue_schema PROPERTIES CXX_VISIBILITY_PRESET hidden)
target_include_directories(pirogue_schema SYSTEM PUBLIC ${PROJECT_BINARY_DIR})
target_link_libraries(pirogue_schema PUBLIC protobuf::libprotobuf-lite)
set_target_properties(protobuf::libprotobuf-lite PROPERTIES IMPORTED_GLOBAL ON)

pirogue_layer(pirogue_translator FOLDERS . * onnx/* PUBLIC pirogue_dialects
              PRIVATE pirogue_schema nlohmann_json::nlohmann_json)
