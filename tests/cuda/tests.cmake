# The parts of the CUDA back end that run without a GPU.
if(NOT TARGET gradwire-cuda)
  return()
endif()

set(plugin ${PROJECT_SOURCE_DIR}/models/kernels/gpu/cuda)
gradwire_test(cuda gradwire_optimizers gradwire_cudart gradwire_nvrtc ${CMAKE_DL_LIBS})
add_dependencies(cuda_test gradwire-cuda)
target_sources(cuda_test PRIVATE ${plugin}/compiler.cc ${plugin}/failures.cc)
target_compile_definitions(cuda_test PRIVATE GRADWIRE_BIN="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}"
                                             GRADWIRE_SOURCE="${PROJECT_SOURCE_DIR}")
if(TARGET gradwire-cudnn)
  gradwire_find_sources(cudnn_tests cuda/cudnn)
  target_sources(cuda_test PRIVATE ${cudnn_tests} ${plugin}/cudnn/descriptors.cc)
  target_link_libraries(cuda_test PRIVATE gradwire_libcudnn)
endif()
