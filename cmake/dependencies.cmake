# Every dependency is a system package; scripts/build.sh installs them on Debian and Ubuntu.
find_package(CURL REQUIRED)
find_package(fmt REQUIRED)
find_package(gflags REQUIRED)
find_package(JPEG REQUIRED)
find_package(LibArchive REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(PNG REQUIRED)
find_package(Protobuf REQUIRED)
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)

find_package(PkgConfig REQUIRED)
pkg_check_modules(glog REQUIRED IMPORTED_TARGET libglog)
pkg_check_modules(sodium REQUIRED IMPORTED_TARGET libsodium)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash>=0.8)
if(GRADWIRE_TESTS OR GRADWIRE_FUZZ)
  pkg_check_modules(lmdb REQUIRED IMPORTED_TARGET lmdb)  # writes the databases that tests read
endif()

# Not through pkg-config: its flags change between the first and second run, which forces a rebuild.
find_library(ZMQ_LIBRARY zmq REQUIRED)
find_path(ZMQ_INCLUDE_DIR zmq.hpp REQUIRED)
