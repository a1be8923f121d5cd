#pragma once

#include <map>

namespace ringfuse {

/// What a library has prepared, by shape. A training run has a fixed set; the bound is for callers whose shapes keep
/// changing.
template <class Key, class Plan>
class PlanCache {
 public:
  template <class Make>
  Plan& find_or(const Key& key, const Make& make) {
    if (const auto found = plans_.find(key); found != plans_.end()) return found->second;
    if (plans_.size() >= 4096) plans_.clear();
    return plans_.emplace(key, make()).first->second;
  }

 private:
  std::map<Key, Plan> plans_;
};

}  // namespace ringfuse
