gradwire_protos(gradwire_data_proto data/packed.proto data/records.proto data/schema.proto)

gradwire_library(gradwire_data
  FOLDERS . idx images named packed tables
  PUBLIC gradwire_base gradwire_data_proto
  PRIVATE CURL::libcurl JPEG::JPEG LibArchive::LibArchive PkgConfig::xxhash PNG::PNG ZLIB::ZLIB)
