gradwire_library(gradwire_worker
  FOLDERS .
  PUBLIC gradwire_setup gradwire_exchange
  PRIVATE OpenMP::OpenMP_CXX)
gradwire_program(gradwire-worker gradwire_worker)
