#include "tests/data/loopback_server.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <sstream>
#include <utility>

#include <fmt/core.h>
#include <glog/logging.h>

namespace gradwire {

LoopbackServer::LoopbackServer(std::map<std::string, std::string> replies)
    : replies_(std::move(replies)), listener_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof(address);
  PCHECK(bind(listener_.get(), generic, size) == 0 && listen(listener_.get(), 64) == 0 &&
         getsockname(listener_.get(), generic, &size) == 0);
  url_ = fmt::format("http://127.0.0.1:{}", ntohs(address.sin_port));
  thread_ = std::thread([this] {
    while (true) {
      const FileDescriptor client(accept(listener_.get(), nullptr, nullptr));
      if (!client.is_open()) return;
      Answer(client.get());
    }
  });
}

LoopbackServer::~LoopbackServer() {
  shutdown(listener_.get(), SHUT_RDWR);  // makes accept() fail
  thread_.join();
}

std::string LoopbackServer::Ok(const std::string& body) {
  return fmt::format("HTTP/1.0 200 OK\r\nContent-Length: {}\r\n\r\n{}", body.size(), body);
}

void LoopbackServer::Answer(int client) {
  std::string request;
  char letter = 0;
  while (!request.ends_with("\r\n\r\n") && read(client, &letter, 1) == 1) request += letter;
  std::string method;
  std::string path;
  std::istringstream(request) >> method >> path;
  ++requests_;

  const std::string reply =
      replies_.contains(path) ? replies_.at(path) : "HTTP/1.0 404 Not Found\r\n\r\n";
  if (reply.empty()) {
    recv(client, &letter, 1, 0);  // until the client hangs up
  } else {
    send(client, reply.data(), reply.size(), MSG_NOSIGNAL);
  }
}

}  // namespace gradwire
