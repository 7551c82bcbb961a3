find_package(benchmark REQUIRED)

gradwire_find_sources(sources .)
add_executable(gradwire-micro ${sources})
target_link_libraries(gradwire-micro PRIVATE gradwire_ps gradwire_worker benchmark::benchmark_main)
target_compile_options(gradwire-micro PRIVATE -ffp-contract=fast -Wno-psabi)
gradwire_enable_warnings(gradwire-micro)

# Eigen's products are slow to compile, so only bench/micro.sh asks for this comparison.
option(GRADWIRE_BENCHMARK_LIBRARIES "Time Eigen's and oneDNN's products too; needs oneDNN" OFF)
if(GRADWIRE_BENCHMARK_LIBRARIES)
  add_library(gradwire_micro_libraries OBJECT libraries/products.cc)
  target_compile_options(gradwire_micro_libraries PRIVATE -march=native -ffp-contract=fast)
  target_link_libraries(gradwire_micro_libraries PUBLIC gradwire_optimizers benchmark::benchmark dnnl
                                                        Eigen3::Eigen OpenMP::OpenMP_CXX)
  target_link_libraries(gradwire-micro PRIVATE gradwire_micro_libraries)
endif()
