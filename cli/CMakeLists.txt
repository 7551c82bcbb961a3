gradwire_library(gradwire_cli
  FOLDERS . agent cluster single stat use
  PUBLIC gradwire_ps gradwire_worker
  PRIVATE OpenMP::OpenMP_CXX PkgConfig::sodium PNG::PNG nlohmann_json::nlohmann_json)
gradwire_program(gradwire gradwire_cli)
add_dependencies(gradwire gradwire-ps gradwire-worker gradwire_plugins)
