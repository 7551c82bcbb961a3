// Winograd's minimal filtering F(m, r), after Lavin and Gray, "Fast Algorithms for Convolutional
// Neural Networks". A square of n = m + r - 1 inputs d and a filter g of r x r taps give m x m
// outputs in n x n multiplications:
//
//   y = A' [(G g G') * (B' d B)] A
//
// The gradients run through the same three maps, transposed.
#pragma once

#include <cstddef>

namespace gradwire {

// A square of cells, each of kPanel floats that are transformed independently.
struct Square {
  float* data;
  ptrdiff_t row_step;
  ptrdiff_t column_step;
};

struct WinogradScheme {
  static constexpr int kMostTaps = 7;
  using Transform = void (*)(const Square& from, const Square& to);

  int tile;  // m
  int taps;  // r
  int side;  // n

  Transform input;            // n x n to n x n
  Transform filter;           // r x r to n x n
  Transform output;           // n x n to m x m
  Transform output_gradient;  // m x m to n x n
  Transform filter_gradient;  // n x n to r x r
  Transform input_gradient;   // n x n to n x n; adds to `to`, because input squares overlap

  int points() const { return side * side; }
  // The point at which output_gradient yields the plain sum of its tile.
  int sum_point() const { return side + 1; }
};

// The cheapest scheme with at least `taps` taps, or null if there is none.
const WinogradScheme* FindWinogradScheme(int taps);

}  // namespace gradwire
