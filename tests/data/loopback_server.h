#pragma once

#include <atomic>
#include <map>
#include <string>
#include <thread>

#include "common/base/file_descriptor.h"

namespace gradwire {

// A web server on a free port of 127.0.0.1, for as long as the object lives.
class LoopbackServer {
 public:
  // `replies` maps a path to a whole HTTP response; an empty one leaves the client waiting. Other
  // paths get a 404.
  explicit LoopbackServer(std::map<std::string, std::string> replies);
  ~LoopbackServer();

  static std::string Ok(const std::string& body);

  const std::string& url() const { return url_; }
  int requests() const { return requests_; }

 private:
  void Answer(int client);

  std::map<std::string, std::string> replies_;
  FileDescriptor listener_;
  std::string url_;
  std::atomic<int> requests_ = 0;
  std::thread thread_;
};

}  // namespace gradwire
