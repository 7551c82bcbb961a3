# The part that knows no sockets and no Protobuf, which is all that models and data readers use.
gradwire_library(gradwire_base
  FOLDERS base files job tensors
  PUBLIC fmt::fmt PkgConfig::glog Threads::Threads
  PRIVATE nlohmann_json::nlohmann_json PkgConfig::sodium PkgConfig::xxhash)
target_compile_definitions(gradwire_base PUBLIC GRADWIRE_VERSION="${PROJECT_VERSION}")

set(protos cli/agent/agent.proto common/checkpoint/checkpoint.proto
           common/config/cluster.proto common/config/job.proto
           common/monitor/host_sample.proto common/tensorboard/event.proto common/wire/wire.proto)
set(generated_root ${PROJECT_BINARY_DIR}/generated)
list(TRANSFORM protos REPLACE "(.+)\\.proto" ${generated_root}/\\1.pb.cc OUTPUT_VARIABLE generated)
list(TRANSFORM generated REPLACE "\\.cc$" .h OUTPUT_VARIABLE generated_headers)
list(TRANSFORM protos PREPEND ${PROJECT_SOURCE_DIR}/)
file(MAKE_DIRECTORY ${generated_root})
add_custom_command(OUTPUT ${generated} ${generated_headers}
  COMMAND protobuf::protoc -I${PROJECT_SOURCE_DIR} --cpp_out=${generated_root} ${protos}
  DEPENDS ${protos} VERBATIM)
add_library(gradwire_proto STATIC ${generated})
set_target_properties(gradwire_proto PROPERTIES UNITY_BUILD OFF)
target_include_directories(gradwire_proto SYSTEM PUBLIC ${generated_root})
target_link_libraries(gradwire_proto PUBLIC protobuf::libprotobuf)

gradwire_library(gradwire_common
  FOLDERS checkpoint config monitor telemetry tensorboard transport wire
  PUBLIC gradwire_base gradwire_proto gflags ${ZMQ_LIBRARY}
  PRIVATE nlohmann_json::nlohmann_json PkgConfig::sodium PkgConfig::xxhash ${CMAKE_DL_LIBS})
target_include_directories(gradwire_common SYSTEM PUBLIC ${ZMQ_INCLUDE_DIR})
