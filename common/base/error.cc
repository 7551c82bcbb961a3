#include "common/base/error.h"

#include <cctype>
#include <system_error>

namespace gradwire {

Error Error::WithPrefix(const std::string& prefix) const {
  std::optional<Divergence> details = divergence_;
  if (details) details->evidence = prefix + details->evidence;
  return {exit_status_, prefix + what(), details};
}

std::string ErrnoText(int number) {
  std::string text = std::generic_category().message(number);
  if (!text.empty()) text[0] = static_cast<char>(std::tolower(text[0]));
  return text;
}

}  // namespace gradwire
