#include "ps/lead/turn_away.h"

#include <algorithm>
#include <utility>

#include "common/base/clock.h"
#include "common/transport/transport.h"
#include "common/wire/conversions.h"

namespace gradwire {

void TurnOthersAway(const ProcessOptions& options, FileDescriptor listener, int workers,
                    const std::optional<Error>& error) {
  constexpr double kSecondsForNextToCome = 10;
  Transport transport(options.credentials);
  Socket socket = Socket::Listen(transport, std::move(listener));
  wire::Header answer;
  if (error) {
    *answer.mutable_abort() = ToWire(error->WithPrefix("ps 0: "));
  } else {
    answer.mutable_finish();
  }
  const double patience = std::min(options.start_timeout, kSecondsForNextToCome);
  auto awaited = workers + std::ssize(options.ps_hosts) - 1;
  for (WaitTimer timer; awaited > 0 && timer.Waited() < patience; Socket::Wait({&socket, 1})) {
    while (const std::optional<Message> message = socket.Receive()) {
      if (message->header.has_goodbye()) --awaited;
      if (!message->header.has_hello()) continue;
      socket.SendTo(message->route, answer);
      timer.Restart();
    }
  }
}

}  // namespace gradwire
