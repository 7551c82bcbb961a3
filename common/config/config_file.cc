#include "common/config/config_file.h"

#include <cctype>
#include <string>
#include <vector>

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>

#include "common/base/error.h"
#include "common/base/text.h"
#include "common/files/whole_file.h"

namespace gradwire {
namespace {

struct FirstParseError : google::protobuf::io::ErrorCollector {
  void AddError(int at_line, google::protobuf::io::ColumnNumber /*column*/,
                const std::string& message) override {
    if (!cause.empty()) return;
    line = at_line + 1;
    cause = message;
  }

  int line = 0;
  std::string cause;
};

// Protobuf's complaint as "cause; fix".
std::string ExplainParseError(std::string cause, const google::protobuf::Descriptor& type) {
  constexpr std::string_view kUnknown = "has no field named \"";
  if (const size_t at = cause.find(kUnknown); at != std::string::npos) {
    const size_t first = at + kUnknown.size();
    const std::string name = cause.substr(first, cause.find('"', first) - first);
    std::vector<std::string> names(type.field_count());
    for (int i = 0; i < std::ssize(names); ++i) names[i] = type.field(i)->name();
    const std::string closest = ClosestWord(name, names);
    return fmt::format("there is no setting '{}'; {}", Printable(name),
                       closest.empty() ? "the settings are " + Listed(names)
                                       : fmt::format("did you mean {}?", closest));
  }
  if (cause.ends_with('.')) cause.pop_back();
  if (!cause.empty()) cause[0] = static_cast<char>(std::tolower(cause[0]));
  return Printable(cause) + "; write each setting once, as name: 100 or name: \"text\"";
}

}  // namespace

void ReadConfigFile(const std::filesystem::path& path, google::protobuf::Message& settings) {
  constexpr size_t kMostBytes = 1 << 20;
  const std::string text = ReadTextFile(path, "config file", kMostBytes);
  FirstParseError error;
  google::protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  if (!parser.ParseFromString(text, &settings)) {
    throw InputError("{}, line {}: {}", path.string(), error.line,
                     ExplainParseError(error.cause, *settings.GetDescriptor()));
  }
  if (settings.ByteSizeLong() == 0) {
    throw InputError("{} holds no settings; add some, as the files in configs/ do", path.string());
  }
}

}  // namespace gradwire
