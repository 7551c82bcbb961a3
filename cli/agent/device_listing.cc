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

agent::Devices ListDevicesInChild(const JobProcesses::Options& options, const std::string& kind,
                                  double seconds) {
  const Pipe list;
  const Pipe output;
  std::vector<std::string> command = options.loader;
  command.insert(command.end(), {options.programs / "gradwire", "devices", kind});
  ChildProcess child({.command = command,
                      .descriptors = {{STDOUT_FILENO, output.write_end.get()},
                                      {STDERR_FILENO, output.write_end.get()},
                                      {kDeviceListDescriptor, list.write_end.get()}}});
  std::string bytes;
  std::string last_words;
  for (WaitTimer timer; timer.Waited() < seconds;) {
    ThrowIfStopped();
    // Before its output is read, so that none of that is missed.
    const std::optional<ChildProcess::Exit> exit = child.Poll();
    bytes += ReadAvailable(list.read_end);
    if (const std::string text = ReadAvailable(output.read_end); !text.empty()) {
      last_words = ": " + LastLine(text);
    }
    if (!exit) {
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
      continue;
    }
    if (agent::Devices devices; !bytes.empty() && devices.ParseFromString(bytes)) return devices;
    const std::string end =
        exit->signal != 0 ? SignalName(exit->signal) : fmt::format("status {}", exit->status);
    return FailedListing(kind, fmt::format("failed ({}{})", end, last_words));
  }
  return FailedListing(kind, fmt::format("took over {:g} s", seconds));
}

}  // namespace gradwire
