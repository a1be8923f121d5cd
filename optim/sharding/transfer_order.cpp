#include <algorithm>

#include <ringfuse/optim/sharding/transfer_order.hpp>

namespace ringfuse::optim {
namespace {

/// Moves each gather ahead of `prefetch` others' use.
std::vector<Transfer> with_prefetch(const std::vector<Transfer>& needed) {
  std::vector<Transfer> gathers = needed;
  std::erase_if(gathers, [](const Transfer& each) { return !each.is_gather; });
  std::vector<Transfer> order;
  std::size_t started = 0;
  std::size_t used = 0;
  const auto start_gathers = [&] {
    while (started < std::min(gathers.size(), used + TransferOrder::prefetch)) order.push_back(gathers[started++]);
  };
  start_gathers();
  for (const Transfer& each : needed) {
    if (!each.is_gather) order.push_back(each);
    used += each.is_gather ? 1 : 0;
    start_gathers();
  }
  return order;
}

}  // namespace

bool RecentBuckets::touch(std::size_t bucket) {
  const auto found = std::ranges::find(buckets_, bucket);
  if (found == buckets_.end()) return false;
  std::rotate(found, found + 1, buckets_.end());
  return true;
}

std::optional<std::size_t> RecentBuckets::add(std::size_t bucket) {
  buckets_.push_back(bucket);
  if (buckets_.size() <= capacity) return std::nullopt;
  const std::size_t oldest = buckets_.front();
  buckets_.pop_front();
  return oldest;
}

TransferOrder::TransferOrder(const AccessTrace& trace, const ShardPlan& plan) {
  RecentBuckets recent;
  const auto bucket_of = [&](const AccessTrace::Access& access) {
    return plan.all().bucket_of(plan.tensor_of(access.tensor));
  };
  const auto is_reduced = [&](std::size_t bucket) {
    return plan.buckets()[bucket].is_trained && !plan.buckets()[bucket].is_small;
  };
  const auto follow = [&](const std::vector<AccessTrace::Access>& accesses) {
    std::vector<Transfer> needed;
    for (const AccessTrace::Access& access : accesses) {
      const std::size_t bucket = bucket_of(access);
      if (access.is_gradient && is_reduced(bucket) && plan.options().stage > 1) {
        std::erase(needed, Transfer{bucket});  // It follows its last gradient.
        needed.push_back({bucket});
      } else if (!access.is_gradient && !plan.stays(bucket) && !recent.touch(bucket)) {
        recent.add(bucket);
        needed.push_back({bucket, /*is_gather=*/true});
      }
    }
    return with_prefetch(needed);
  };
  forward = follow(trace.forward);
  backward = follow(trace.backward);
  // These are all of them at stage 1, whose gradient buffer needs the plan's order.
  for (std::size_t bucket = 0; bucket < plan.buckets().size(); ++bucket) {
    if (is_reduced(bucket) && std::ranges::count(backward, Transfer{bucket}) == 0) backward.push_back({bucket});
  }
}

}  // namespace ringfuse::optim
