find_package(CUDAToolkit 12 QUIET)
if(NOT CUDAToolkit_FOUND OR NOT TARGET CUDA::cudart OR NOT TARGET CUDA::cublas
   OR NOT TARGET CUDA::nvrtc)
  message(STATUS "No CUDA back end: it needs a CUDA toolkit 12 or 13 with cuBLAS and NVRTC")
  # Forget a toolkit that is too old, or the next configure would not look for a newer one.
  get_directory_property(cached CACHE_VARIABLES)
  list(FILTER cached INCLUDE REGEX "^(CUDAToolkit_|CUDA_CUDART$|CUDA_.*_LIBRARY$)")
  list(REMOVE_ITEM cached CUDAToolkit_ROOT)
  foreach(name ${cached})
    unset(${name} CACHE)
  endforeach()
  return()
endif()
message(STATUS "CUDA back end: toolkit ${CUDAToolkit_VERSION}")

# gradwire_vendor_library(TARGET file) leaves the file's folder in its users' RUNPATH, over which
# LD_LIBRARY_PATH wins, unlike over an RPATH.
function(gradwire_vendor_library target file)
  cmake_path(GET file PARENT_PATH folder)
  add_library(${target} INTERFACE)
  target_include_directories(${target} SYSTEM INTERFACE ${CUDAToolkit_INCLUDE_DIRS})
  target_link_libraries(${target} INTERFACE ${file})
  target_link_options(${target} INTERFACE LINKER:--enable-new-dtags LINKER:-rpath,${folder})
endfunction()

# By file, as some versions of CMake make these targets depend on the driver's stub.
foreach(name cudart cublas nvrtc)
  get_target_property(file CUDA::${name} IMPORTED_LOCATION)
  gradwire_vendor_library(gradwire_${name} ${file})
endforeach()
gradwire_plugin(cuda gradwire_cudart gradwire_cublas gradwire_nvrtc ${CMAKE_DL_LIBS})

option(GRADWIRE_CUDNN "Give the CUDA back end cuDNN's convolutions if it is found" ON)
if(GRADWIRE_CUDNN)
  add_subdirectory(cudnn)
endif()
