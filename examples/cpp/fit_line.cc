// Fits y = 3x - 1, with each rank on its own share of the points:
//   gradwire run --workers 2 -- ./fit_line
#include <gradwire/client.h>

#include <cstdio>

int main() try {
  const auto client = gradwire::Client::Connect();
  gradwire::Table& line = client->Declare({{"line", {2}}}, "optimizer: 'sgd' lr: 0.5");
  const std::span<const float> now = line.values(0);  // the slope and the offset
  const std::span<float> gradient = line.gradient(0);

  for (int step = 0; step < 1000; ++step) {
    const float x = static_cast<float>((step * client->size() + client->rank()) % 20) / 10 - 1;
    const float error = now[0] * x + now[1] - (3 * x - 1);
    gradient[0] = error * x;
    gradient[1] = error;
    line.Push(0);
    line.Wait();
    if (step % 100 == 0) client->Log({{"loss", error * error / 2}});
  }
  if (client->rank() == 0) std::printf("y = %.2f x %+.2f\n", now[0], now[1]);
} catch (const gradwire::ClientError& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
