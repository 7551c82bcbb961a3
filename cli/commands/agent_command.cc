// gradwire agent LIBRARIES PROGRAMS: the far end of a launcher's ssh connection.
#include <fcntl.h>

#include <iostream>

#include "cli/agent/agent.h"
#include "cli/agent/channel.h"
#include "cli/cluster/bootstrap.h"
#include "cli/commands/commands.h"
#include "common/base/stop.h"

namespace gradwire {

int AgentCommand(Arguments arguments) {
  if (arguments.size() != 2)
    throw InputError("only a launcher runs this; see gradwire train --help");
  StopGracefullyFromNowOn();
  std::cout << kBootstrapMark << "ready" << std::endl;
  Channel channel(FileDescriptor(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)),
                  FileDescriptor(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)));
  const std::unique_ptr<Agent> agent =
      Agent::Remote(arguments[0], arguments[1],
                    [&](const agent::Event& event) { channel.Send(event.SerializeAsString()); });
  // However the launcher goes, the agent's end takes the job's processes and scratch files with it.
  while (!channel.Failure()) {
    ThrowIfStopped();
    const std::optional<std::string> bytes = channel.Receive(0.02);
    if (agent::Request request; bytes && request.ParseFromString(*bytes)) agent->Handle(request);
    agent->Poll();
  }
  return 0;
}

}  // namespace gradwire
