cmake_minimum_required(VERSION 3.28)
# The one place of the version.
file(STRINGS python/netgraft/__init__.py version REGEX "^__version__")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version}")
project(netgraft VERSION ${version} LANGUAGES CXX)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS python/netgraft/__init__.py)

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
option(NETGRAFT_TESTS "Configure the unit tests" ON)
option(NETGRAFT_FUZZ "Build for libFuzzer, as the preset `sanitized` does" OFF)

# Otherwise -pthread appears on the second configuration, which rebuilds everything.
set(THREADS_HAVE_PTHREAD_ARG OFF)
find_package(Protobuf CONFIG REQUIRED)
find_package(ONNX CONFIG REQUIRED)
find_package(onnxruntime CONFIG REQUIRED)
find_package(fmt CONFIG REQUIRED)
find_package(Snappy CONFIG REQUIRED)
find_package(Crc32c CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(miniz CONFIG REQUIRED)
find_package(Threads REQUIRED)
find_library(JPEG_LIBRARY turbojpeg REQUIRED)
find_library(PNG_LIBRARY png16 REQUIRED)

# Folded weights must not depend on whether the processor fuses multiply and add.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off)
# GCC takes each file of a unity build for a header, and loses track of optionals that it has inlined.
add_compile_options("$<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage;-Wno-maybe-uninitialized>")
# At -O2 it also sees faults in inlined code of std::vector, on paths that can't be taken.
add_compile_options("$<$<AND:$<CXX_COMPILER_ID:GNU>,$<CONFIG:Release>>:-Wno-free-nonheap-object;-Wno-array-bounds>")
add_link_options(LINKER:--as-needed)
if(NETGRAFT_FUZZ)
  cmake_path(RELATIVE_PATH PROJECT_SOURCE_DIR BASE_DIRECTORY ${CMAKE_BINARY_DIR} OUTPUT_VARIABLE root)
  add_compile_options(-fsanitize-coverage-ignorelist=${root}/tests/fuzz/uncovered.txt)
  add_compile_definitions(FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION)
endif()

include(cmake/libraries.cmake)

set(json nlohmann_json::nlohmann_json)
netgraft_library(platform EXTERNAL Threads::Threads ${CMAKE_DL_LIBS})
netgraft_library(support USES platform EXTERNAL miniz::miniz ${json})
netgraft_library(ir USES support EXTERNAL absl::flat_hash_map)
netgraft_library(onnx USES ir EXTERNAL ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf absl::flat_hash_map)
netgraft_library(runtime USES onnx)
netgraft_library(analysis USES runtime EXTERNAL absl::flat_hash_map)
netgraft_library(builder USES analysis)
netgraft_library(frontend USES builder EXTERNAL ${json} absl::strings)
netgraft_library(passes USES frontend EXTERNAL absl::flat_hash_map)
netgraft_library(surgery USES passes)
netgraft_library(sources USES surgery)
netgraft_library(inspect USES sources EXTERNAL ${json} absl::strings)
netgraft_library(workers USES inspect EXTERNAL ${json} absl::strings ${JPEG_LIBRARY} ${PNG_LIBRARY})
netgraft_library(backend USES workers)
netgraft_formats(formats)
netgraft_library(check USES workers EXTERNAL ${json} absl::strings)
netgraft_library(driver USES check ${formats} EXTERNAL ${json})
netgraft_library(api USES driver)
netgraft_library(cli USES driver EXTERNAL CLI11::CLI11 ${json} absl::strings)
target_include_directories(netgraft_driver PRIVATE ${CMAKE_BINARY_DIR}/generated)
target_include_directories(netgraft_api PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_compile_features(netgraft_api INTERFACE cxx_std_20)

# The executable carries the scripts that it runs in the user's Python.
file(GLOB workers CONFIGURE_DEPENDS python/netgraft/workers/*.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${workers})
foreach(worker IN LISTS workers)
  file(READ ${worker} text)
  cmake_path(GET worker FILENAME name)
  string(APPEND WORKER_SCRIPTS "{\"${name}\", R\"python(${text})python\"},\n")
endforeach()
configure_file(src/workers/worker_scripts.cpp.in generated/worker_scripts.cpp @ONLY)
target_sources(netgraft_workers PRIVATE ${CMAKE_BINARY_DIR}/generated/worker_scripts.cpp)

# And the style and the scripts of the drawing.
foreach(name style.css folding.js layout.js view.js)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS src/inspect/page/${name})
  file(READ src/inspect/page/${name} text)
  if(name MATCHES css)
    set(DRAWING_STYLE "${text}")
  else()
    string(APPEND DRAWING_SCRIPT "${text}")
  endif()
endforeach()
configure_file(src/inspect/drawing_assets.hpp.in generated/drawing/drawing_assets.hpp @ONLY)
target_include_directories(netgraft_inspect SYSTEM PRIVATE ${CMAKE_BINARY_DIR}/generated/drawing)

# ONNX Runtime is loaded on first use, so it gives only its headers and its name.
target_include_directories(netgraft_runtime SYSTEM PRIVATE
  $<TARGET_PROPERTY:onnxruntime::onnxruntime,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_definitions(netgraft_runtime PRIVATE
  NETGRAFT_ONNXRUNTIME="$<TARGET_SONAME_FILE_NAME:onnxruntime::onnxruntime>")
target_compile_definitions(netgraft_sources PUBLIC NETGRAFT_VERSION="${PROJECT_VERSION}")

add_executable(netgraft src/main.cpp)
target_link_libraries(netgraft PRIVATE netgraft_cli)
add_dependencies(netgraft netgraft_api)
include(cmake/install.cmake)

# The loops that touch every weight are worth more compile time.
file(GLOB kernel_sources CONFIGURE_DEPENDS src/analysis/kernels/*.cpp)
set_source_files_properties(${kernel_sources} src/ir/dtype.cpp PROPERTIES
  COMPILE_OPTIONS $<$<CONFIG:Quick,Release>:-O3> SKIP_PRECOMPILE_HEADERS ON)

if(NETGRAFT_TESTS)
  find_package(GTest CONFIG REQUIRED)
  file(GLOB test_sources CONFIGURE_DEPENDS tests/unit/*.cpp)
  add_executable(unit_tests EXCLUDE_FROM_ALL ${test_sources} tests/fuzz/model_archive.cpp)
  netgraft_compile_together(unit_tests ${test_sources})
  target_link_libraries(unit_tests PRIVATE netgraft_api GTest::gtest_main GTest::gmock)

  add_library(failing_calls MODULE EXCLUDE_FROM_ALL tests/harness/failing_calls.cpp)

  add_executable(with_toy_format EXCLUDE_FROM_ALL tests/harness/toy_format.cpp)
  target_link_libraries(with_toy_format PRIVATE netgraft_cli)
  target_precompile_headers(with_toy_format REUSE_FROM precompiled)

  add_executable(fuzzer EXCLUDE_FROM_ALL tests/fuzz/fuzzer.cpp tests/fuzz/model_archive.cpp)
  target_link_libraries(fuzzer PRIVATE netgraft_driver miniz::miniz -fsanitize=fuzzer)
endif()
