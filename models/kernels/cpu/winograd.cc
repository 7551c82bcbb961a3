#include "models/kernels/cpu/winograd.h"

#include <array>

#include "models/kernels/cpu/simd.h"

namespace gradwire {
namespace {

// A scheme of side n evaluates polynomials at the first n - 1 of these, and at infinity. More
// points would cost too much of a float's precision.
constexpr std::array kNodes = {0.0, 1.0, -1.0, 2.0, -2.0, 0.5, -0.5};
constexpr int kLargestSide = kNodes.size() + 1;

struct Coefficients {
  int rows;
  int columns;
  float at[kLargestSide][kLargestSide] = {};
};

constexpr Coefficients Transposed(const Coefficients& matrix) {
  Coefficients result{matrix.columns, matrix.rows};
  for (int i = 0; i < matrix.rows; ++i) {
    for (int j = 0; j < matrix.columns; ++j) result.at[j][i] = matrix.at[i][j];
  }
  return result;
}

// Returns the matrix A, or G if `normalized`. Row i evaluates a polynomial of `terms` terms at node
// i.
constexpr Coefficients EvaluationMatrix(int side, int terms, bool normalized) {
  Coefficients result{side, terms};
  for (int i = 0; i < side - 1; ++i) {
    double value = 1;
    for (int other = 0; normalized && other < side - 1; ++other) {
      if (other != i) value /= kNodes[i] - kNodes[other];
    }
    for (int j = 0; j < terms; ++j, value *= kNodes[i]) result.at[i][j] = static_cast<float>(value);
  }
  result.at[side - 1][terms - 1] = 1;
  return result;
}

// Returns the matrix B'. Row i is the polynomial whose roots are all the nodes except the i-th.
constexpr Coefficients Interpolation(int side) {
  Coefficients result{side, side};
  for (int i = 0; i < side; ++i) {
    float* terms = result.at[i];
    terms[0] = 1;
    for (int root = 0; root < side - 1; ++root) {
      if (root == i) continue;
      for (int j = side - 1; j >= 0; --j) {
        terms[j] = (j > 0 ? terms[j - 1] : 0) - static_cast<float>(kNodes[root]) * terms[j];
      }
    }
  }
  return result;
}

// Computes to = M * from * M', unrolled so that M's zeros and ones cost nothing.
template <const Coefficients& kM, bool kAdd = false>
struct TwoSidedTransform {
  // Computes to = M * from for one row or column of cells, and one vector of each cell.
  template <int kWidth, bool kAddLine>
  [[gnu::always_inline]] static void Line(const float* from, ptrdiff_t from_step, float* to,
                                          ptrdiff_t to_step) {
    using S = Simd<kWidth>;
    typename S::Vector values[kM.columns];
#pragma GCC unroll 8
    for (int j = 0; j < kM.columns; ++j) values[j] = S::Load(from + j * from_step);
#pragma GCC unroll 8
    for (int i = 0; i < kM.rows; ++i) {
      // Adding to -0 changes nothing, so the compiler drops that addition.
      auto sum = kAddLine ? S::Load(to + i * to_step) : -typename S::Vector{};
#pragma GCC unroll 8
      for (int j = 0; j < kM.columns; ++j) {
        if (kM.at[i][j] != 0) sum += kM.at[i][j] * values[j];
      }
      S::Store(to + i * to_step, sum);
    }
  }

  template <int kWidth>
  [[gnu::always_inline]] static void Run(Square from, Square to) {
    alignas(64) float half[kM.rows][kM.columns][kPanel];  // M * from
#pragma GCC unroll 1
    for (int j = 0; j < kM.columns; ++j) {
      for (int lane = 0; lane < kPanel; lane += kWidth) {
        Line<kWidth, false>(from.data + j * from.column_step + lane, from.row_step,
                            &half[0][j][lane], kM.columns * kPanel);
      }
    }
#pragma GCC unroll 1
    for (int i = 0; i < kM.rows; ++i) {
      for (int lane = 0; lane < kPanel; lane += kWidth) {
        Line<kWidth, kAdd>(&half[i][0][lane], kPanel, to.data + i * to.row_step + lane,
                           to.column_step);
      }
    }
  }

  static void Apply(const Square& from, const Square& to) {
    RunVectorized<TwoSidedTransform>(from, to);
  }
};

template <int kTile, int kTaps>
struct SchemeOf {
  static_assert(kTaps <= WinogradScheme::kMostTaps);
  static constexpr int kSide = kTile + kTaps - 1;
  static constexpr Coefficients kA = EvaluationMatrix(kSide, kTile, false);
  static constexpr Coefficients kG = EvaluationMatrix(kSide, kTaps, true);
  static constexpr Coefficients kBt = Interpolation(kSide);
  static constexpr Coefficients kAt = Transposed(kA);
  static constexpr Coefficients kGt = Transposed(kG);
  static constexpr Coefficients kB = Transposed(kBt);

  static constexpr WinogradScheme kScheme{.tile = kTile,
                                          .taps = kTaps,
                                          .side = kSide,
                                          .input = TwoSidedTransform<kBt>::Apply,
                                          .filter = TwoSidedTransform<kG>::Apply,
                                          .output = TwoSidedTransform<kAt>::Apply,
                                          .output_gradient = TwoSidedTransform<kA>::Apply,
                                          .filter_gradient = TwoSidedTransform<kGt>::Apply,
                                          .input_gradient = TwoSidedTransform<kB, true>::Apply};
};

}  // namespace

const WinogradScheme* FindWinogradScheme(int taps) {
  for (const WinogradScheme* scheme :
       {&SchemeOf<5, 3>::kScheme, &SchemeOf<4, 5>::kScheme, &SchemeOf<2, 7>::kScheme}) {
    if (taps <= scheme->taps) return scheme;
  }
  return nullptr;
}

}  // namespace gradwire
