# A worker's side of the exchange, which gradwire-worker and users' programs both run.
gradwire_library(gradwire_exchange
  FOLDERS exchange
  PUBLIC gradwire_optimizers gradwire_telemetry
  PRIVATE OpenMP::OpenMP_CXX)

gradwire_find_sources(sources .)
add_library(gradwire_client SHARED ${sources})
add_library(gradwire::client ALIAS gradwire_client)
set_target_properties(gradwire_client PROPERTIES OUTPUT_NAME gradwire EXPORT_NAME client SOVERSION 0
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
target_include_directories(gradwire_client PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                                  $<INSTALL_INTERFACE:include>)
target_compile_features(gradwire_client PUBLIC cxx_std_20)
target_link_libraries(gradwire_client PRIVATE gradwire_exchange nlohmann_json::nlohmann_json)
target_link_options(gradwire_client PRIVATE LINKER:--exclude-libs,ALL)
gradwire_enable_warnings(gradwire_client)
