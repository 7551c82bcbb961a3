find_package(benchmark REQUIRED)

gradwire_find_sources(sources .)
add_executable(gradwire-micro ${sources})
target_link_libraries(gradwire-micro PRIVATE gradwire_ps gradwire_worker benchmark::benchmark_main)
target_compile_options(gradwire-micro PRIVATE -ffp-contract=fast -Wno-psabi)
gradwire_enable_warnings(gradwire-micro)
