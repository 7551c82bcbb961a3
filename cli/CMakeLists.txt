gradwire_library(gradwire_cli
  FOLDERS . agent cluster stat
  PUBLIC gradwire_ps gradwire_worker
  PRIVATE OpenMP::OpenMP_CXX PkgConfig::sodium)
gradwire_program(gradwire gradwire_cli)
add_dependencies(gradwire gradwire-ps gradwire-worker)
