# How a folder of src/ becomes a library.

# Each file gets the standard library's common headers from here.
file(CONFIGURE OUTPUT generated/empty.cpp CONTENT "")
add_library(precompiled OBJECT ${CMAKE_BINARY_DIR}/generated/empty.cpp)
target_link_libraries(precompiled PRIVATE fmt::fmt)
target_precompile_headers(precompiled PRIVATE
  <algorithm> <array> <atomic> <cmath> <deque> <filesystem> <functional> <map> <memory> <mutex> <numeric> <optional>
  <ranges> <set> <span> <string> <unordered_map> <unordered_set> <variant> <vector> <fmt/format.h> <fmt/ranges.h>)

# What clang-tidy needs, so that it can run before the build.
add_custom_target(lint_inputs DEPENDS precompiled)

# Most of a file's compile time goes into templates that its neighbours need too. So in a unity build the files of one
# folder are compiled in batches, and lint keeps their private names apart.
function(netgraft_compile_together target)
  set(batch_size 14)
  target_precompile_headers(${target} REUSE_FROM precompiled)
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP UNITY_BUILD_RELOCATABLE ON)
  foreach(source IN LISTS ARGN)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    string(MAKE_C_IDENTIFIER ${folder} folder)
    list(APPEND files_of_${folder} ${source})
    list(LENGTH files_of_${folder} position)
    math(EXPR batch "(${position} - 1) / ${batch_size}")
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder}_${batch})
  endforeach()
endfunction()

# netgraft_library(FOLDER [USES FOLDER...] [EXTERNAL TARGET...]) makes a library of everything under src/FOLDER.
function(netgraft_library folder)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES;EXTERNAL")
  string(REPLACE / _ name ${folder})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${folder}/*.cpp)
  file(GLOB_RECURSE schemas CONFIGURE_DEPENDS src/${folder}/*.proto)
  add_library(netgraft_${name} STATIC ${sources})
  netgraft_compile_together(netgraft_${name} ${sources})
  target_include_directories(netgraft_${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src>)
  list(TRANSFORM arg_USES REPLACE / _)
  list(TRANSFORM arg_USES PREPEND netgraft_)
  target_link_libraries(netgraft_${name} PUBLIC ${arg_USES} fmt::fmt PRIVATE ${arg_EXTERNAL})
  if(schemas)
    set(generated ${CMAKE_BINARY_DIR}/generated)
    protobuf_generate(TARGET netgraft_${name} PROTOS ${schemas} IMPORT_DIRS src PROTOC_OUT_DIR ${generated})
    target_include_directories(netgraft_${name} SYSTEM PRIVATE ${generated})
    list(TRANSFORM schemas REPLACE "^${PROJECT_SOURCE_DIR}/src/(.*)proto$" "${generated}/\\1pb.h")
    add_custom_target(schemas_of_${name} DEPENDS ${schemas})
    add_dependencies(netgraft_${name} schemas_of_${name})
    add_dependencies(lint_inputs schemas_of_${name})
  endif()
endfunction()

# Makes a library of each folder of src/formats, declares their functions for the registry, and lists them in `result`.
# A format that needs other libraries says so in a library.cmake of its own.
function(netgraft_formats result)
  file(GLOB folders RELATIVE ${PROJECT_SOURCE_DIR}/src CONFIGURE_DEPENDS src/formats/*/format.cpp)
  list(TRANSFORM folders REPLACE /format.cpp "")
  foreach(folder IN LISTS folders)
    if(EXISTS ${PROJECT_SOURCE_DIR}/src/${folder}/library.cmake)
      include(src/${folder}/library.cmake)
    else()
      netgraft_library(${folder} USES backend)
    endif()
    cmake_path(GET folder FILENAME name)
    string(APPEND declarations "Format ${name}_format();\n")
  endforeach()
  file(CONFIGURE OUTPUT generated/formats.hpp CONTENT
    "#pragma once\n#include \"backend/format.hpp\"\nnamespace netgraft {\n${declarations}}\n")
  set(${result} ${folders} PARENT_SCOPE)
endfunction()
