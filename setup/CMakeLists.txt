gradwire_library(gradwire_setup
  FOLDERS .
  PUBLIC gradwire_data gradwire_models gradwire_optimizers gradwire_telemetry)
