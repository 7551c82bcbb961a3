# The kinds of target in this project. A target's sources are the .cc files of its folders, so a new
# file needs no change here. CI also compiles each target as one unit (CMAKE_UNITY_BUILD), which is
# several times faster, so file-local names must differ.
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

if(GRADWIRE_FUZZ)
  if(NOT CMAKE_CXX_COMPILER_ID STREQUAL Clang)
    message(FATAL_ERROR "GRADWIRE_FUZZ needs Clang: use scripts/fuzz.sh.")
  endif()
  set(GRADWIRE_SANITIZE address,undefined)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()
if(GRADWIRE_SANITIZE)
  add_compile_options(-fsanitize=${GRADWIRE_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${GRADWIRE_SANITIZE})
  # It takes our declarations of NVML's functions, which are loaded at run time, for wrong ones.
  add_compile_options($<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>)
  string(REGEX MATCH "^[a-z]+" sanitizer ${GRADWIRE_SANITIZE})
  string(TOUPPER ${sanitizer} sanitizer)
  add_compile_definitions(GRADWIRE_SANITIZE_${sanitizer})
endif()
if(GRADWIRE_SANITIZE STREQUAL thread)
  add_link_options(LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/private_templates.map)
endif()
add_link_options(LINKER:--as-needed)
# CHECK and gflags keep __FILE__, and an installed program must not name where it was built.
add_compile_options(-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/= -fmacro-prefix-map=${PROJECT_BINARY_DIR}/=)

function(gradwire_find_sources result)
  list(TRANSFORM ARGN APPEND /*.cc OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
  set(${result} ${sources} PARENT_SCOPE)
endfunction()

function(gradwire_enable_warnings target)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wshadow -Wno-missing-field-initializers
                         $<$<BOOL:${GRADWIRE_WERROR}>:-Werror>)
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    target_compile_options(${target} PRIVATE -Wno-restrict)  # GCC 12 sees overlaps in std::string
  endif()
endfunction()

# gradwire_unoptimized(TARGET) compiles it without optimisation, and with the libraries' large headers
# precompiled. It is for code whose speed does not matter.
function(gradwire_unoptimized target)
  get_target_property(imported ${target} IMPORTED)
  if(imported)
    return()
  endif()
  if(NOT TARGET gradwire_headers)
    find_package(GTest REQUIRED)
    add_library(gradwire_header_flags INTERFACE)
    target_compile_options(gradwire_header_flags INTERFACE -O0 -fPIC)
    target_link_libraries(gradwire_header_flags INTERFACE fmt::fmt PkgConfig::glog protobuf::libprotobuf
                          gflags GTest::gmock OpenMP::OpenMP_CXX)
    file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/headers.cc CONTENT "")
    add_library(gradwire_headers STATIC ${PROJECT_BINARY_DIR}/headers.cc)
    target_link_libraries(gradwire_headers PRIVATE gradwire_header_flags)
    target_precompile_headers(gradwire_headers PRIVATE
      <chrono> <filesystem> <fstream> <future> <random> <fmt/format.h> <glog/logging.h> <gmock/gmock.h>
      <google/protobuf/descriptor.pb.h> <google/protobuf/map_field_inl.h> <nlohmann/json.hpp> <zmq.hpp>)
  endif()
  target_link_libraries(${target} PRIVATE gradwire_header_flags)
  target_precompile_headers(${target} REUSE_FROM gradwire_headers)
endfunction()

# gradwire_prebuilt(NAME library...) takes that library from the build in GRADWIRE_PREBUILT.
function(gradwire_prebuilt name)
  cmake_path(RELATIVE_PATH CMAKE_CURRENT_BINARY_DIR BASE_DIRECTORY ${PROJECT_BINARY_DIR} OUTPUT_VARIABLE folder)
  add_library(${name} STATIC IMPORTED GLOBAL)
  set_target_properties(${name} PROPERTIES IMPORTED_LOCATION ${GRADWIRE_PREBUILT}/${folder}/lib${name}.a)
  target_link_libraries(${name} INTERFACE ${ARGN})
endfunction()

# gradwire_library(NAME FOLDERS folder... [PUBLIC library...] [PRIVATE library...] [SEQUENTIAL])
# SEQUENTIAL says that ThreadSanitizer has nothing to find in it.
function(gradwire_library name)
  cmake_parse_arguments(arg "SEQUENTIAL" "" "FOLDERS;PUBLIC;PRIVATE" ${ARGN})
  if(arg_SEQUENTIAL AND GRADWIRE_PREBUILT AND GRADWIRE_SANITIZE STREQUAL thread)
    gradwire_prebuilt(${name} ${arg_PUBLIC} ${arg_PRIVATE})
    return()
  endif()
  gradwire_find_sources(sources ${arg_FOLDERS})
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
  gradwire_enable_warnings(${name})
endfunction()

# gradwire_protos(NAME file... [USES library...]) makes a library of .proto files, named from the
# project's root.
function(gradwire_protos name)
  cmake_parse_arguments(arg "" "" "USES" ${ARGN})
  if(GRADWIRE_PREBUILT)
    gradwire_prebuilt(${name} protobuf::libprotobuf ${arg_USES})
    target_include_directories(${name} INTERFACE ${GRADWIRE_PREBUILT}/generated)
    return()
  endif()
  set(generated_root ${PROJECT_BINARY_DIR}/generated)
  list(TRANSFORM arg_UNPARSED_ARGUMENTS REPLACE "(.+)\\.proto" ${generated_root}/\\1.pb.cc OUTPUT_VARIABLE sources)
  list(TRANSFORM sources REPLACE "\\.cc$" .h OUTPUT_VARIABLE headers)
  list(TRANSFORM arg_UNPARSED_ARGUMENTS PREPEND ${PROJECT_SOURCE_DIR}/ OUTPUT_VARIABLE protos)
  file(MAKE_DIRECTORY ${generated_root})
  add_custom_command(OUTPUT ${sources} ${headers}
    COMMAND protobuf::protoc -I${PROJECT_SOURCE_DIR} --cpp_out=${generated_root} ${protos}
    DEPENDS ${protos} VERBATIM)
  add_library(${name} STATIC ${sources})
  set_target_properties(${name} PROPERTIES UNITY_BUILD OFF)
  target_include_directories(${name} SYSTEM PUBLIC ${generated_root})
  target_link_libraries(${name} PUBLIC protobuf::libprotobuf ${arg_USES})
endfunction()

add_custom_target(gradwire_plugins)

# gradwire_plugin(NAME library...) builds this folder into libgradwire-NAME.so beside the programs.
function(gradwire_plugin name)
  gradwire_find_sources(sources .)
  add_library(gradwire-${name} MODULE ${sources})
  set_target_properties(gradwire-${name} PROPERTIES CXX_VISIBILITY_PRESET hidden
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
  target_include_directories(gradwire-${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(gradwire-${name} PRIVATE fmt::fmt ${ARGN})
  target_link_options(gradwire-${name} PRIVATE LINKER:--no-undefined)
  gradwire_enable_warnings(gradwire-${name})
  add_dependencies(gradwire_plugins gradwire-${name})
endfunction()

# gradwire_program(NAME library...) builds this folder's main.cc.
function(gradwire_program name)
  add_executable(${name} main.cc)
  target_link_libraries(${name} PRIVATE ${ARGN})
  gradwire_enable_warnings(${name})
endfunction()
