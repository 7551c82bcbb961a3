#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "common/base/file_descriptor.h"

namespace gradwire {

// Messages over two pipes, such as the ends of an ssh connection. Its thread also sends a heartbeat
// every second, since a cut link closes nothing. Any threads may use it.
class Channel {
 public:
  static constexpr double kSecondsOfSilence = 15;

  Channel(FileDescriptor input, FileDescriptor output);
  // Gives what is still queued a moment to leave.
  ~Channel();

  // `message` is not empty. Waits while megabytes are queued; drops it if the channel has failed.
  void Send(const std::string& message);
  // Waits no longer than `seconds`.
  std::optional<std::string> Receive(double seconds);

  // Returns why the channel has failed, but only after every message that arrived has been
  // received.
  std::optional<std::string> Failure();

 private:
  void Pump();
  // Each returns the count of bytes that it moved, or -1 at the pipe's end.
  ssize_t Read();
  ssize_t Write();
  void Queue(const std::string& message);

  const FileDescriptor input_;
  const FileDescriptor output_;
  const FileDescriptor wakeup_;
  std::string partial_;  // an incomplete message, used only by the thread

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::string> inbox_;
  std::deque<std::string> outbox_;
  size_t written_ = 0;  // bytes of the first message in the outbox
  std::optional<std::string> failure_;
  bool closing_ = false;
  std::thread thread_;
};

}  // namespace gradwire
