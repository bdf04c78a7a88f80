cmake_minimum_required(VERSION 3.28)
project(netgraft VERSION 0.1.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
option(NETGRAFT_TESTS "Configure the unit tests" ON)

find_package(Protobuf CONFIG REQUIRED)
find_package(ONNX CONFIG REQUIRED)
find_package(onnxruntime CONFIG REQUIRED)
find_package(fmt CONFIG REQUIRED)
find_package(Snappy CONFIG REQUIRED)
find_package(Crc32c CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(Threads REQUIRED)

# Folded weights must not depend on whether the processor fuses multiply and add.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off)
add_link_options(LINKER:--as-needed)

# netgraft_library(FOLDER [USES FOLDER...] [EXTERNAL TARGET...]) makes a library of everything under src/FOLDER.
function(netgraft_library folder)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES;EXTERNAL")
  cmake_path(GET folder FILENAME name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${folder}/*.cpp)
  file(GLOB schemas CONFIGURE_DEPENDS src/${folder}/*.proto)
  add_library(netgraft_${name} STATIC ${sources})
  target_include_directories(netgraft_${name} PUBLIC src)
  list(TRANSFORM arg_USES PREPEND netgraft_)
  target_link_libraries(netgraft_${name} PUBLIC ${arg_USES} fmt::fmt PRIVATE ${arg_EXTERNAL})
  if(schemas)
    set(generated ${CMAKE_BINARY_DIR}/generated)
    file(MAKE_DIRECTORY ${generated})
    protobuf_generate(TARGET netgraft_${name} PROTOS ${schemas} IMPORT_DIRS src PROTOC_OUT_DIR ${generated})
    target_include_directories(netgraft_${name} SYSTEM PRIVATE ${generated})
  endif()
endfunction()

netgraft_library(support EXTERNAL Threads::Threads ${CMAKE_DL_LIBS})
netgraft_library(ir USES support)
netgraft_library(onnx USES ir EXTERNAL ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)
netgraft_library(runtime USES onnx)
netgraft_library(analysis USES runtime)
netgraft_library(lowering USES analysis)
netgraft_library(passes USES lowering)
netgraft_library(surgery USES passes)
netgraft_library(frameworks/tensorflow USES lowering EXTERNAL protobuf::libprotobuf Snappy::snappy Crc32c::crc32c)
netgraft_library(frameworks/caffe USES lowering EXTERNAL protobuf::libprotobuf)
netgraft_library(pipeline USES surgery caffe tensorflow)
netgraft_library(check USES pipeline EXTERNAL nlohmann_json::nlohmann_json absl::strings)

# ONNX Runtime is loaded on first use, so it gives only its headers and its name.
target_include_directories(netgraft_runtime SYSTEM PRIVATE
  $<TARGET_PROPERTY:onnxruntime::onnxruntime,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_definitions(netgraft_runtime PRIVATE
  NETGRAFT_ONNXRUNTIME="$<TARGET_SONAME_FILE_NAME:onnxruntime::onnxruntime>")
target_compile_definitions(netgraft_pipeline PUBLIC NETGRAFT_VERSION="${PROJECT_VERSION}")

file(GLOB_RECURSE cli_sources CONFIGURE_DEPENDS src/cli/*.cpp)
add_executable(netgraft ${cli_sources})
target_link_libraries(netgraft PRIVATE netgraft_check CLI11::CLI11 nlohmann_json::nlohmann_json)

# The loops that touch every weight are worth more compile time; code that runs once is worth less.
file(GLOB kernel_sources CONFIGURE_DEPENDS src/analysis/kernels/*.cpp)
set_source_files_properties(${kernel_sources} src/ir/dtype.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
set_source_files_properties(${cli_sources} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-Og>)

if(NETGRAFT_TESTS)
  find_package(GTest CONFIG REQUIRED)
  file(GLOB test_sources CONFIGURE_DEPENDS tests/unit/*.cpp)
  add_executable(unit_tests EXCLUDE_FROM_ALL ${test_sources})
  target_compile_options(unit_tests PRIVATE -O0)
  target_link_libraries(unit_tests PRIVATE netgraft_pipeline GTest::gtest_main GTest::gmock)
endif()
