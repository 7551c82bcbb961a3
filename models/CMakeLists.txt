gradwire_library(gradwire_models
  FOLDERS . layers kernels/reference kernels/cpu
  PUBLIC gradwire_base
  PRIVATE OpenMP::OpenMP_CXX)
# The first two let the compiler fuse a multiply with an add and vectorise a choice; NaN and the
# order of sums are untouched. The third is about vectors as arguments, all of which are inlined.
target_compile_options(gradwire_models PRIVATE -ffp-contract=fast -fno-trapping-math -Wno-psabi)
