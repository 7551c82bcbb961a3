cmake_minimum_required(VERSION 3.22)
project(gradwire VERSION 0.1.0 LANGUAGES C CXX)

option(GRADWIRE_TESTS "Build the tests" OFF)
option(GRADWIRE_WERROR "Treat compiler warnings in the source as errors" OFF)
set(GRADWIRE_SANITIZE "" CACHE STRING "Value for -fsanitize, such as thread or address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

add_subdirectory(common)
add_subdirectory(models)
add_subdirectory(worker)
add_subdirectory(ps)
add_subdirectory(cli)

if(GRADWIRE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
