gradwire_library(gradwire_models
  FOLDERS . layers kernels kernels/reference kernels/cpu
  PUBLIC gradwire_base
  PRIVATE OpenMP::OpenMP_CXX)
