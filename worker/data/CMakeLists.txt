gradwire_library(gradwire_data
  FOLDERS .
  PUBLIC gradwire_base
  PRIVATE CURL::libcurl ZLIB::ZLIB)
