gradwire_library(gradwire_ps FOLDERS . optimizers PUBLIC gradwire_common)
target_compile_options(gradwire_ps PRIVATE -fopenmp-simd -fno-math-errno -ffp-contract=off)

# Only main() knows models and data: shard 0 sizes the job from them.
gradwire_program(gradwire-ps gradwire_ps gradwire_worker)
