gradwire_library(gradwire_setup
  FOLDERS .
  PUBLIC gradwire_data gradwire_model_files gradwire_optimizers gradwire_telemetry
  SEQUENTIAL)
