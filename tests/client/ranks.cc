#include "tests/client/ranks.h"

#include <cstdlib>
#include <thread>

#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include "cli/agent/child_process.h"
#include "common/base/clock.h"
#include "common/net/address.h"

namespace gradwire {

std::vector<std::string> RunRanks(const RanksOptions& options,
                                  const std::function<void(Client&)>& program) {
  std::vector<FileDescriptor> listeners;
  std::vector<std::string> addresses;
  for (int shard = 0; shard < options.servers; ++shard) {
    listeners.push_back(ListenOn({"127.0.0.1", 0}));
    addresses.push_back(fmt::format("127.0.0.1:{}", PortOf(listeners.back())));
  }
  const std::string hosts = fmt::format("{}", fmt::join(addresses, ","));
  std::vector<ChildProcess> servers;
  servers.reserve(options.servers);
  for (int shard = 0; shard < options.servers; ++shard) {
    servers.emplace_back(ChildProcess::Options{
        .command = {std::filesystem::path(GRADWIRE_BIN) / "gradwire-ps", "--program",
                    "--listen_fd=3", "--ps_hosts=" + hosts, fmt::format("--task_index={}", shard),
                    fmt::format("--workers={}", options.ranks)},
        .descriptors = {{3, listeners[shard].get()}}});
  }

  // Protobuf makes its default strings on first use, in an order that ThreadSanitizer cannot see.
  unsetenv("GRADWIRE_RANK");
  Client::Connect()->Declare({{"first", {1}}}, "mode: 'sync'");

  std::vector<std::unique_ptr<Client>> clients;
  setenv("GRADWIRE_PS_HOSTS", hosts.c_str(), 1);
  setenv("GRADWIRE_SIZE", std::to_string(options.ranks).c_str(), 1);
  setenv("GRADWIRE_TRANSPORT", options.transport, 1);
  setenv("GRADWIRE_TIMEOUT", options.timeout, 1);
  for (int rank = 0; rank < options.ranks; ++rank) {
    setenv("GRADWIRE_RANK", options.servers > 0 ? std::to_string(rank).c_str() : "", 1);
    clients.push_back(Client::Connect());
  }
  std::vector<std::string> errors(options.ranks);
  {
    std::vector<std::jthread> threads;
    threads.reserve(options.ranks);
    for (int rank = 0; rank < options.ranks; ++rank) {
      threads.emplace_back([&, rank] {
        try {
          program(*clients[rank]);
        } catch (const ClientError& error) {
          errors[rank] = error.what();
        }
        clients[rank].reset();
      });
    }
  }
  for (ChildProcess& server : servers) {
    for (WaitTimer timer; !server.Poll() && timer.Waited() < 30;)
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    EXPECT_EQ(server.Poll().value_or(ChildProcess::Exit{-1}).status, 0);
  }
  return errors;
}

}  // namespace gradwire
