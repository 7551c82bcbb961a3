#include "ps/rules/checksum_difference.h"

#include <algorithm>
#include <cmath>
#include <sstream>

#include <fmt/core.h>

#include "common/base/text.h"

namespace gradwire {
namespace {

constexpr const char* kIfOnPurpose = "pass compare_ranks=False if they are meant to differ";

bool WeightsAgree(const wire::Checksum& a, const wire::Checksum& b) {
  if (!a.has_bits() || !b.has_bits() || a.bits() == b.bits()) return true;
  if (!std::isfinite(a.projection()) && !std::isfinite(b.projection())) return true;
  return std::abs(a.projection() - b.projection()) < std::min(a.tolerance(), b.tolerance());
}

std::string SettingsDifference(int rank, const std::string& settings, int other_rank,
                               const std::string& other_settings) {
  std::istringstream lines(settings);
  std::istringstream other_lines(other_settings);
  std::string line;
  std::string other_line;
  while (line == other_line && (lines || other_lines)) {
    if (!std::getline(lines, line)) line = "no more";
    if (!std::getline(other_lines, other_line)) other_line = "no more";
  }
  return fmt::format(
      "the optimizer has {} on rank {} but {} on rank {}, most likely from a scheduler that "
      "follows each rank's own loss, or that only one rank steps or restores; give it the mean, as "
      "in scheduler.step(gradwire.grads_reduce([loss.detach()])[0]), on every rank, or {}",
      Printable(line), rank, Printable(other_line), other_rank, kIfOnPurpose);
}

}  // namespace

std::string ChecksumDifference(int rank, const wire::Call& call, int other_rank,
                               const wire::Call& other) {
  for (int i = 0; i < std::min(call.checksums_size(), other.checksums_size()); ++i) {
    const wire::Checksum& ours = call.checksums(i);
    const wire::Checksum& theirs = other.checksums(i);
    if (ours.settings() != theirs.settings())
      return SettingsDifference(rank, ours.settings(), other_rank, theirs.settings());
    if (WeightsAgree(ours, theirs)) continue;
    return fmt::format(
        "ranks {} and {} have different values of '{}' {}, most likely because only one of them "
        "loaded or edited weights, gradients or the optimizer's state, skipped a step, or clipped "
        "by gradients or set the rate by a loss that was not averaged, as gradwire.grads_reduce "
        "does; do the same on every rank, or {}",
        rank, other_rank, Printable(ours.name()),
        call.kind() == wire::Call::STEP ? "before step " + WithCommas(call.amount()) : "at the end",
        kIfOnPurpose);
  }
  return "";
}

}  // namespace gradwire
