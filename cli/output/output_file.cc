#include "cli/output/output_file.h"

#include "common/base/program.h"
#include "common/base/text.h"
#include "common/files/input_file.h"

namespace gradwire {

void RequireReplaceable(
    const std::filesystem::path& path, std::string_view flag,
    const std::function<bool(const std::filesystem::path&)>& is_earlier_output) {
  std::error_code ignored;
  if (!is_directory(absolute(path).parent_path(), ignored)) {
    throw InputError("the folder of {} '{}' does not exist; create it first", flag,
                     Printable(path.string()));
  }
  // A link, such as /dev/stdout, would itself be replaced.
  const std::filesystem::file_status status = symlink_status(path, ignored);
  if (!exists(status) || (is_regular_file(status) && (is_empty(path) || is_earlier_output(path))))
    return;
  throw InputError("{} '{}' exists and is something else; remove it, or give another file name",
                   flag, Printable(path.string()));
}

bool FileHasBytesAt(const std::filesystem::path& path, size_t offset, std::string_view bytes) {
  std::string found(bytes.size(), '\0');
  ErrorFrom(
      [&] { InputFile(path, "file").ReadAt(offset, std::as_writable_bytes(std::span(found))); });
  return found == bytes;
}

}  // namespace gradwire
