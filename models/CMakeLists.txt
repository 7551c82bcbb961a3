gradwire_library(gradwire_models
  FOLDERS . layers kernels/reference kernels/cpu kernels/gpu
  PUBLIC gradwire_base
  PRIVATE OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})
# The first three let the compiler fuse a multiply with an add, and vectorise a choice and a square
# root; NaN and the order of sums are untouched. The last is about vectors as arguments, all of
# which are inlined.
target_compile_options(gradwire_models PRIVATE -ffp-contract=fast -fno-trapping-math -fno-math-errno
                                               -Wno-psabi)

# The device compiles the kernels at run time, for whatever card it is.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS kernels/gpu/kernels.cl)
file(READ kernels/gpu/kernels.cl kernel_source)
file(CONFIGURE OUTPUT kernel_source.cc @ONLY CONTENT [[
#include "models/kernels/gpu/launch.h"
const char* const gradwire::gpu::kKernelSource = R"cl(@kernel_source@)cl";
]])
target_sources(gradwire_models PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/kernel_source.cc)

add_subdirectory(files)
if(GRADWIRE_CUDA)
  add_subdirectory(kernels/gpu/cuda)
endif()
if(GRADWIRE_OPENCL)
  add_subdirectory(kernels/gpu/opencl)
endif()
