gradwire_protos(gradwire_cli_proto cli/agent/agent.proto cli/launch/framework.proto USES gradwire_proto)

gradwire_library(gradwire_launch
  FOLDERS agent jobs cluster launch
  PUBLIC gradwire_cli_proto gradwire_setup
  PRIVATE PkgConfig::sodium nlohmann_json::nlohmann_json)

gradwire_library(gradwire_cli
  FOLDERS stat output datasets inference commands
  PUBLIC gradwire_launch gradwire_worker
  PRIVATE OpenMP::OpenMP_CXX PNG::PNG nlohmann_json::nlohmann_json)

# The built-in frameworks are compiled in, so that they need no finding once installed.
file(GLOB frameworks CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/configs/frameworks/*.pbtxt)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${frameworks})
foreach(framework ${frameworks})
  file(READ ${framework} text)
  string(APPEND framework_texts "R\"pbtxt(${text})pbtxt\",\n")
endforeach()
file(CONFIGURE OUTPUT built_in_frameworks.cc @ONLY CONTENT [[
#include "cli/launch/framework.h"
std::vector<std::string> gradwire::BuiltInFrameworkTexts() { return {@framework_texts@}; }
]])
target_sources(gradwire_launch PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/built_in_frameworks.cc)

gradwire_program(gradwire gradwire_cli)
add_dependencies(gradwire gradwire-ps gradwire-worker gradwire_plugins)
