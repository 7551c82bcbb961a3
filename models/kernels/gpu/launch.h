// Calls to kernels, with their arguments as C++ values.
#pragma once

#include <array>
#include <bit>
#include <type_traits>

#include "models/kernels/gpu/device.h"

namespace gradwire::gpu {

// The text of kernels.cl.
extern const char* const kKernelSource;

template <typename T>
Argument ToArgument(T value) {
  if constexpr (std::is_pointer_v<T>) {
    return {.is_array = true, .array = value};
  } else if constexpr (std::is_floating_point_v<T>) {
    return {.bits = std::bit_cast<uint32_t>(value)};
  } else {
    return {.bits = static_cast<uint32_t>(value)};
  }
}

template <typename... Values>
void LaunchGroups(Program& program, const char* kernel, size_t groups, Values... values) {
  program.Launch(kernel, groups, std::array{ToArgument(values)...});
}

inline size_t GroupsFor(size_t items) { return (items + kGroupSize - 1) / kGroupSize; }

// Launches a kernel with one work-item for each of `size` values, and passes `size` as its first
// argument.
template <typename... Values>
void Launch(Program& program, const char* kernel, size_t size, Values... values) {
  LaunchGroups(program, kernel, GroupsFor(size), size, values...);
}

// The arguments that the macro WINDOW declares in kernels.cl.
struct Window {
  ImageShape input;
  ImageShape output;
  int side = 1;
  int stride = 1;
  int padding = 0;
};

// The same, with the window as the arguments after `size`.
template <typename... Values>
void Launch(Program& program, const char* kernel, size_t size, Window window, Values... values) {
  Launch(program, kernel, size, window.input.height, window.input.width, window.input.channels,
         window.side, window.stride, window.padding, window.output.height, window.output.width,
         values...);
}

}  // namespace gradwire::gpu
