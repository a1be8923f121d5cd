#pragma once

#include <map>

namespace ringfuse {

/// Caches the plans that a vendor's library makes for each shape. A training run has a fixed set of shapes; the size
/// limit is for callers whose shapes keep changing.
template <class Key, class Plan>
class PlanCache {
 public:
  template <class Make>
  Plan& find_or_create(const Key& key, const Make& make) {
    if (const auto found = plans_.find(key); found != plans_.end()) return found->second;
    if (plans_.size() >= 4096) plans_.clear();
    return plans_.emplace(key, make()).first->second;
  }

 private:
  std::map<Key, Plan> plans_;
};

}  // namespace ringfuse
