#include "cli/agent/device_listing.h"

#include <unistd.h>

#include <chrono>
#include <thread>

#include "cli/agent/child_process.h"
#include "common/base/clock.h"
#include "common/base/stop.h"
#include "common/base/text.h"

namespace gradwire {
namespace {

agent::Devices FailedListing(const std::string& kind, const std::string& how) {
  agent::Devices devices;
  devices.set_failure(fmt::format("listing the {} devices {}; check that {} works there", kind, how,
                                  kind == "cuda" ? "nvidia-smi" : "clinfo"));
  return devices;
}

}  // namespace

agent::Devices ListDevicesInChild(const Installation& installation, const std::string& kind,
                                  double seconds) {
  const Pipe list;
  const Pipe output;
  ChildProcess child({.command = installation.Command({"gradwire", "devices", kind}),
                      .descriptors = {{STDOUT_FILENO, output.write_end.get()},
                                      {STDERR_FILENO, output.write_end.get()},
                                      {kDeviceListDescriptor, list.write_end.get()}}});
  std::string bytes;
  std::string last_line;
  for (WaitTimer timer; timer.Waited() < seconds;) {
    ThrowIfStopped();
    // The exit is polled before the output is read, so that no output is missed.
    const std::optional<ChildProcess::Exit> exit = child.Poll();
    bytes += ReadAvailable(list.read_end);
    if (const std::string text = ReadAvailable(output.read_end); !text.empty()) {
      last_line = ": " + LastLine(text);
    }
    if (!exit) {
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
      continue;
    }
    if (agent::Devices devices; !bytes.empty() && devices.ParseFromString(bytes)) return devices;
    const std::string end =
        exit->signal != 0 ? SignalName(exit->signal) : fmt::format("status {}", exit->status);
    return FailedListing(kind, fmt::format("failed ({}{})", end, last_line));
  }
  return FailedListing(kind, fmt::format("took over {:g} s", seconds));
}

}  // namespace gradwire
