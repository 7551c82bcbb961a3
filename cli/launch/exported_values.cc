#include "cli/launch/exported_values.h"

#include <unistd.h>

#include <cstdlib>
#include <map>
#include <vector>

#include "cli/agent/child_process.h"
#include "cli/launch/framework.h"

namespace gradwire {
namespace {

const std::string kHiddenPrefix = "GRADWIRE_EXPORT_";

bool IsExportFlag(const std::string& word) {
  return word == "-x" || word == "--export" || word == "-export";
}

}  // namespace

void HideExportedValues(Arguments arguments) {
  std::vector<std::string> command = {ProgramFolder() / "gradwire"};
  command.insert(command.end(), arguments.begin(), arguments.end());
  std::map<std::string, std::optional<std::string>> values;  // the last of each name counts
  bool any_value = false;
  for (auto word = command.begin() + 1; word != command.end() && *word != "--"; ++word) {
    const std::string flag = word->substr(0, word->find('='));
    if (!IsExportFlag(flag)) continue;
    const size_t start = flag == *word ? 0 : flag.size() + 1;
    if (start == 0 && ++word == command.end()) break;
    const size_t equals = word->find('=', start);
    const std::string name = word->substr(start, equals - start);
    if (!IsVariableName(name)) return;  // it is about to be refused
    values[name].reset();
    if (equals == std::string::npos) continue;
    values[name] = word->substr(equals + 1);
    word->erase(equals);
    any_value = true;
  }
  if (!any_value) return;
  for (const auto& [name, value] : values) {
    const std::string hidden = kHiddenPrefix + name;
    value ? setenv(hidden.c_str(), value->c_str(), 1) : unsetenv(hidden.c_str());
  }
  ReplaceThisProcess(command);
}

std::optional<std::string> ExportedValue(const std::string& name) {
  for (const std::string& variable : {kHiddenPrefix + name, name}) {
    if (const char* value = std::getenv(variable.c_str())) return value;
  }
  return std::nullopt;
}

void ForgetExportedValues() {
  std::vector<std::string> hidden;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    if (text.starts_with(kHiddenPrefix)) hidden.push_back(text.substr(0, text.find('=')));
  }
  for (const std::string& variable : hidden) unsetenv(variable.c_str());
}

}  // namespace gradwire
