gradwire_library(gradwire_models
  FOLDERS . layers kernels/reference kernels/cpu kernels/gpu
  PUBLIC gradwire_base
  PRIVATE OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})
# The first two let the compiler fuse a multiply with an add and vectorise a choice; NaN and the
# order of sums are untouched. The third is about vectors as arguments, all of which are inlined.
target_compile_options(gradwire_models PRIVATE -ffp-contract=fast -fno-trapping-math -Wno-psabi)

if(GRADWIRE_CUDA)
  add_subdirectory(kernels/gpu/cuda)
endif()
if(GRADWIRE_OPENCL)
  add_subdirectory(kernels/gpu/opencl)
endif()
