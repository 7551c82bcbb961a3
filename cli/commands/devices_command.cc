// gradwire devices KIND: lists the GPUs for an agent, which runs it as a child process.
#include <fcntl.h>

#include "cli/agent/device_listing.h"
#include "cli/commands/commands.h"
#include "models/kernels/gpu/open_device.h"

namespace gradwire {

int DevicesCommand(Arguments arguments) {
  if (arguments.size() != 1 || fcntl(kDeviceListDescriptor, F_GETFD) < 0)
    throw InputError("only an agent runs this; gradwire doctor lists the devices");
  agent::Devices devices;
  const std::optional<Error> error = ErrorFrom([&] {
    for (const gpu::DeviceInfo& found : gpu::ListDevices(arguments[0])) {
      agent::Devices::Device& device = *devices.add_devices();
      device.set_description(gpu::Describe(found));
      device.set_is_gpu(found.is_gpu);
    }
  });
  if (error) devices.set_failure(error->what());
  return devices.SerializeToFileDescriptor(kDeviceListDescriptor) ? 0 : kExitJobFailed;
}

}  // namespace gradwire
