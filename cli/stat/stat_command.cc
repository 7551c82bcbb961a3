#include "cli/commands.h"
#include "common/base/console.h"
#include "common/config/command_line.h"
#include "common/monitor/host_sampler.h"

namespace gradwire {

int StatCommand(Arguments arguments) {
  if (ParseFlags({"gradwire stat", "Prints this host's averages since boot."}, arguments)) {
    PrintResult(HostSampler().SinceBoot().DebugString());
  }
  return 0;
}

}  // namespace gradwire
