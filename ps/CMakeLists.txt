# Workers use these too, to repeat a shard's updates. Of the models they need only the kernels.
gradwire_library(gradwire_optimizers FOLDERS optimizers PUBLIC gradwire_common PRIVATE gradwire_models)
target_compile_options(gradwire_optimizers PRIVATE -fopenmp-simd -fno-math-errno -fno-trapping-math
                       -ffp-contract=off)

gradwire_library(gradwire_ps FOLDERS . program PUBLIC gradwire_optimizers)

# Only main() knows models and data: shard 0 sizes the job from them.
gradwire_program(gradwire-ps gradwire_ps gradwire_setup)
