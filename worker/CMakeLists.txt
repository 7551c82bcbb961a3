add_subdirectory(data)

gradwire_library(gradwire_worker FOLDERS . PUBLIC gradwire_common gradwire_data gradwire_models)
gradwire_program(gradwire-worker gradwire_worker)
