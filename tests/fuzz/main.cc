// gradwire-fuzz: libFuzzer on the target that GRADWIRE_FUZZ_TARGET names. Without that variable it
// writes every target's seeds to TARGET/ in the current folder, and lists the targets.
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <iostream>

#include <glog/logging.h>

#include "tests/fuzz/target.h"

namespace {

const gradwire::FuzzTarget* chosen = nullptr;

void WriteSeeds() {
  for (const auto& [name, target] : gradwire::FuzzTargets()) {
    std::filesystem::create_directories(name);
    int number = 0;
    for (const std::string& seed : target.seeds()) {
      std::ofstream(name + "/seed-" + std::to_string(++number), std::ios::binary) << seed;
    }
    std::cout << name << '\n';
  }
}

}  // namespace

extern "C" {

size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const char* name = std::getenv("GRADWIRE_FUZZ_TARGET");
  if (name == nullptr) {
    WriteSeeds();
    std::exit(0);
  }
  CHECK(gradwire::FuzzTargets().contains(name)) << "there is no target " << name;
  chosen = &gradwire::FuzzTargets().at(name);
  return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  chosen->Run({reinterpret_cast<const char*>(data), size});
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  std::mt19937_64 random(seed);
  if (chosen->mutate == nullptr || random() % 4 == 0) return LLVMFuzzerMutate(data, size, max_size);
  std::string input(data, data + size);
  chosen->mutate(input, random);
  return input.copy(reinterpret_cast<char*>(data), max_size);
}
}
