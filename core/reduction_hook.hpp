#pragma once

#include <cstdint>
#include <functional>
#include <utility>

#include <ringfuse/core/autograd.hpp>

namespace ringfuse {

/// While one exists, it sees the result of each of this thread's reductions, and may replace it. That is how a user's
/// loss gets its sums and means over the samples of all ranks.
class ReductionHook {
 public:
  enum class Kind : std::uint8_t { sum, mean, other };

  struct Reduction {
    Kind kind = Kind::other;
    std::int64_t count = 0;  ///< The values that go into each result.
  };

  using Function = std::function<Variable(Reduction, const Variable& result)>;

  explicit ReductionHook(Function function) : function_(std::move(function)), outer_(std::exchange(active, this)) {}
  ~ReductionHook() { active = outer_; }
  ReductionHook(const ReductionHook&) = delete;
  ReductionHook& operator=(const ReductionHook&) = delete;

  /// Every op that reduces returns its result through this.
  static Variable apply(Reduction reduction, const Variable& result) {
    if (active == nullptr || !active->function_) return result;
    const ReductionHook& hook = *active;
    const ReductionHook hides_the_functions_own_ops(nullptr);
    return hook.function_(reduction, result);
  }

  /// Values that reach the host may be reduced there, unseen.
  static void note_copy_to_host() {
    if (active != nullptr) active->saw_copy_to_host_ = true;
  }
  bool saw_copy_to_host() const { return saw_copy_to_host_; }

 private:
  static inline thread_local ReductionHook* active = nullptr;

  Function function_;
  ReductionHook* outer_;
  mutable bool saw_copy_to_host_ = false;
};

}  // namespace ringfuse
