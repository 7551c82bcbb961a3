gradwire_protos(gradwire_model_proto models/files/model.proto)
target_link_libraries(gradwire_model_proto PUBLIC gradwire_proto)
gradwire_library(gradwire_model_files FOLDERS . PUBLIC gradwire_models gradwire_model_proto gradwire_common)

file(GLOB files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/configs/models/*.pbtxt)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
foreach(file ${files})
  cmake_path(GET file STEM name)
  file(READ ${file} text)
  string(APPEND entries "{\"${name}\", R\"model(${text})model\"},\n")
endforeach()
file(CONFIGURE OUTPUT built_in.cc @ONLY CONTENT [[
#include <map>
#include <string_view>
namespace gradwire {
extern const std::map<std::string_view, std::string_view> kBuiltInModels = {@entries@};
}
]])
target_sources(gradwire_model_files PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/built_in.cc)
