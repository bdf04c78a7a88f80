netgraft_library(formats/tflite USES backend formats/tensorflow EXTERNAL nlohmann_json::nlohmann_json)

find_program(FLATC flatc REQUIRED)
set(schema ${PROJECT_SOURCE_DIR}/src/formats/tflite/schema.fbs)
set(folder_of_schema ${CMAKE_BINARY_DIR}/generated/formats/tflite)
add_custom_command(OUTPUT ${folder_of_schema}/schema_generated.h DEPENDS ${schema}
  COMMAND ${FLATC} --cpp --scoped-enums --reflect-names --no-warnings -o ${folder_of_schema} ${schema})
add_custom_target(schemas_of_formats_tflite DEPENDS ${folder_of_schema}/schema_generated.h)
add_dependencies(netgraft_formats_tflite schemas_of_formats_tflite)
add_dependencies(lint_inputs schemas_of_formats_tflite)
target_include_directories(netgraft_formats_tflite SYSTEM PRIVATE ${CMAKE_BINARY_DIR}/generated)
# Then its headers need no library. No number is read from text.
target_compile_definitions(netgraft_formats_tflite PRIVATE FLATBUFFERS_LOCALE_INDEPENDENT=0)
