// What a program tells its user. Any thread may call these.
#pragma once

#include <filesystem>
#include <string_view>

namespace gradwire {

// A line on stderr, and in the log file if there is one.
void Say(std::string_view line);

// Draws a terminal's last line anew, as for a progress bar; Say() keeps clear of it. An empty
// `line` removes it.
void ShowStatusLine(std::string_view line);

// From now on, what is said and glog's LOG(INFO) also go to `path`.
void LogToFile(const std::filesystem::path& path);

}  // namespace gradwire
