# gradwire._client. It is part of the main build with GRADWIRE_PYTHON_MODULE, as for a wheel, and a
# project of its own for scripts/build_python.sh, which links it to a library that is built already.
cmake_minimum_required(VERSION 3.22)
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  project(gradwire_python LANGUAGES CXX)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  add_library(gradwire_client SHARED IMPORTED)
  set_target_properties(gradwire_client PROPERTIES IMPORTED_LOCATION ${GRADWIRE_LIBRARY}
                        INTERFACE_INCLUDE_DIRECTORIES ${PROJECT_SOURCE_DIR}/../../include)
endif()

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
if(NOT nanobind_DIR)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
find_package(nanobind CONFIG REQUIRED)

set(CMAKE_UNITY_BUILD OFF)
nanobind_add_module(_client NB_DOMAIN gradwire NB_SUPPRESS_WARNINGS module.cc)
target_compile_features(_client PRIVATE cxx_std_20)
target_compile_options(_client PRIVATE -Wall -Wextra -Wshadow)
target_link_libraries(_client PRIVATE gradwire_client)

set(GRADWIRE_MODULE_DESTINATION gradwire CACHE STRING "Where the Python package is installed")
set(GRADWIRE_MODULE_RPATH $ORIGIN CACHE STRING "Where the module finds libgradwire")
set_target_properties(_client PROPERTIES INSTALL_RPATH "${GRADWIRE_MODULE_RPATH}"
                      BUILD_WITH_INSTALL_RPATH ON)
# A RUNPATH would hide the interpreter's own RPATH. In a conda environment the module would then load
# the system's older libstdc++, and PyTorch or TensorFlow could not be imported after it.
target_link_options(_client PRIVATE LINKER:--disable-new-dtags)
install(TARGETS _client LIBRARY DESTINATION ${GRADWIRE_MODULE_DESTINATION} COMPONENT python)
