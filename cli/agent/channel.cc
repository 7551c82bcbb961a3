#include "cli/agent/channel.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <cstring>
#include <utility>

#include <fmt/core.h>

#include "common/base/clock.h"

namespace gradwire {
namespace {

// A message is its length and its bytes; an empty one is a heartbeat.
using Length = uint32_t;
constexpr Length kLongestMessage = 4 << 20;
constexpr size_t kMostMessagesHeld = 64;
constexpr double kSecondsUnread = 600;  // as long as a job waits for a stalled disk

}  // namespace

Channel::Channel(FileDescriptor input, FileDescriptor output)
    : input_(std::move(input)),
      output_(std::move(output)),
      wakeup_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  fcntl(input_.get(), F_SETFL, O_NONBLOCK);
  fcntl(output_.get(), F_SETFL, O_NONBLOCK);
  thread_ = std::thread(&Channel::Pump, this);
}

Channel::~Channel() {
  {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, std::chrono::seconds(1), [&] { return outbox_.empty() || failure_; });
    closing_ = true;
  }
  eventfd_write(wakeup_.get(), 1);
  thread_.join();
}

void Channel::Send(const std::string& message) {
  std::unique_lock lock(mutex_);
  for (WaitTimer timer; outbox_.size() >= kMostMessagesHeld && !failure_;) {
    changed_.wait_for(lock, std::chrono::milliseconds(200));
    if (timer.Waited() > kSecondsUnread) failure_ = "it has stopped reading";
  }
  if (!failure_) Queue(message);
}

std::optional<std::string> Channel::Receive(double seconds) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, std::chrono::duration<double>(seconds),
                    [&] { return !inbox_.empty() || failure_; });
  if (inbox_.empty()) return std::nullopt;
  if (inbox_.size() >= kMostMessagesHeld) eventfd_write(wakeup_.get(), 1);
  std::string message = std::move(inbox_.front());
  inbox_.pop_front();
  return message;
}

std::optional<std::string> Channel::Failure() {
  const std::lock_guard lock(mutex_);
  return inbox_.empty() ? failure_ : std::nullopt;
}

void Channel::Queue(const std::string& message) {
  const auto length = static_cast<Length>(message.size());
  outbox_.emplace_back(reinterpret_cast<const char*>(&length), sizeof length).append(message);
  eventfd_write(wakeup_.get(), 1);
}

void Channel::Pump() {
  WaitTimer silence;
  PeriodicTimer beat(1);
  std::unique_lock lock(mutex_);
  while (!closing_ && !failure_) {
    if (beat.Due() && outbox_.empty()) Queue("");
    const bool reading = inbox_.size() < kMostMessagesHeld;
    std::array<pollfd, 3> events = {{{reading ? input_.get() : -1, POLLIN},
                                     {outbox_.empty() ? -1 : output_.get(), POLLOUT},
                                     {wakeup_.get(), POLLIN}}};
    lock.unlock();
    poll(events.data(), events.size(), 250);
    eventfd_t wakeups = 0;
    eventfd_read(wakeup_.get(), &wakeups);
    lock.lock();

    const ssize_t got = events[0].revents != 0 ? Read() : 0;
    if (got != 0 || !reading) silence.Restart();
    // A failed write does not end the channel, since the peer's last messages may still be unread.
    if (events[1].revents != 0 && Write() < 0) outbox_.clear();
    if (got < 0) failure_ = "the connection has closed";
    if (silence.Waited() > kSecondsOfSilence) {
      failure_ = fmt::format("it has been silent for {:g} s", kSecondsOfSilence);
    }
    changed_.notify_all();
  }
}

ssize_t Channel::Read() {
  std::array<char, 64 << 10> bytes;
  const ssize_t got = read(input_.get(), bytes.data(), bytes.size());
  if (got <= 0) return got < 0 && (errno == EAGAIN || errno == EINTR) ? 0 : -1;
  partial_.append(bytes.data(), got);
  for (Length length = 0; partial_.size() >= sizeof length;) {
    std::memcpy(&length, partial_.data(), sizeof length);
    if (length > kLongestMessage) return -1;
    if (partial_.size() < sizeof length + length) break;
    if (length > 0) inbox_.push_back(partial_.substr(sizeof length, length));
    partial_.erase(0, sizeof length + length);
  }
  return got;
}

ssize_t Channel::Write() {
  const std::string& first = outbox_.front();
  const ssize_t put = write(output_.get(), first.data() + written_, first.size() - written_);
  if (put < 0 && (errno == EAGAIN || errno == EINTR)) return 0;
  written_ += put;
  if (put < 0 || written_ == first.size()) {
    outbox_.pop_front();
    written_ = 0;
  }
  return put;
}

}  // namespace gradwire
