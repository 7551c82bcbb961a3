// Setting some of the training examples aside.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "data/core/dataset.h"

namespace gradwire {

// Assigns each example to training, validation or testing. The result depends only on these fields
// and the number of examples, and the test examples do not change with the validation share.
struct HoldOut {
  enum Use : uint8_t { kTraining, kValidation, kTest };

  double test_share = 0;
  double validation_share = 0;
  uint64_t seed = 0;
  // The use of each example, if the data states it, as a split column does. The reader fills it in.
  std::vector<Use> marked;

  bool Marks(Use use) const;
  // Returns the use of each example. A share is drawn from the training examples unless some are
  // marked for that use. A positive share gets at least one, if that leaves any to train on.
  std::vector<Use> UsesOf(int64_t examples) const;
};

// Returns the examples that have that `use`, in their order, or null if there are none.
std::shared_ptr<const Dataset> PartOf(std::shared_ptr<const Dataset> all,
                                      const std::vector<HoldOut::Use>& uses, HoldOut::Use use);

// Returns `data` in a fixed shuffled order if it seems sorted or grouped by class, so that its
// first examples are a fair sample. The fingerprint stays the same. With `as_version_1`, only
// labels that rise or fall throughout count as sorted.
std::shared_ptr<const Dataset> Unsorted(std::shared_ptr<const Dataset> data,
                                        bool as_version_1 = false);

// Whether both hold the same examples with the same labels, in any order. It reads them all if they
// are equally many and their fingerprints differ.
bool HoldSameExamples(const Dataset& a, const Dataset& b);

// Counts the examples of `data` that are also in `other`, with the same label. Returns 0 if the two
// are too large to compare quickly, or are not in memory.
int64_t CountSharedExamples(const Dataset& data, const Dataset& other);

}  // namespace gradwire
