add_subdirectory(data)

gradwire_library(gradwire_worker
  FOLDERS .
  PUBLIC gradwire_common gradwire_data gradwire_model_files gradwire_exchange
  PRIVATE OpenMP::OpenMP_CXX)
gradwire_program(gradwire-worker gradwire_worker)
