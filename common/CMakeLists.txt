gradwire_library(gradwire_base
  FOLDERS base files tensors
  PUBLIC fmt::fmt PkgConfig::glog Threads::Threads
  PRIVATE nlohmann_json::nlohmann_json PkgConfig::sodium)
target_compile_definitions(gradwire_base PUBLIC GRADWIRE_VERSION="${PROJECT_VERSION}")
