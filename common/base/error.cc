#include "common/base/error.h"

#include <cctype>
#include <system_error>

namespace gradwire {

std::string ErrnoText(int number) {
  std::string text = std::generic_category().message(number);
  if (!text.empty()) text[0] = static_cast<char>(std::tolower(text[0]));
  return text;
}

}  // namespace gradwire
