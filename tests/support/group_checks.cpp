#include <algorithm>
#include <functional>
#include <numeric>
#include <random>
#include <utility>

#include <ringfuse/comm/groups/group_calls.hpp>

#include "support/collective_checks.hpp"
#include "support/errors.hpp"

namespace ringfuse::testing {
namespace {

using comm::GroupCalls;
using comm::GroupOperationPtr;

/// Submits operations on the engine's device, and later checks their outputs.
class InFlight {
 public:
  explicit InFlight(comm::Engine& engine) : engine_(engine) {}

  Tensor tensor(const Numbers& values) {
    return tensors_.emplace_back(tensor_of(engine_.device(), {std::ssize(values)}, DType::fp32, values));
  }
  Tensor room(std::size_t count) { return tensor(Numbers(count, -1)); }

  void expect(const GroupOperationPtr& operation, const Tensor& output, Numbers expected) {
    engine_.submit(operation, engine_.gpu() != nullptr ? engine_.gpu()->compute_stream().bind_to_thread() : nullptr);
    checks_.emplace_back([this, operation, output, values = std::move(expected)] {
      engine_.wait(*operation);
      if (operation->finished) engine_.device().compute_stream().wait(*operation->finished);
      EXPECT_TRUE(numbers_in(output) == values) << describe(*operation);
    });
  }

  /// Each rank waits in an order of its own.
  void check() {
    std::shuffle(checks_.begin(), checks_.end(), std::mt19937(engine_.world().rank()));
    for (const auto& each : std::exchange(checks_, {})) each();
  }

 private:
  comm::Engine& engine_;
  std::vector<Tensor> tensors_;
  std::vector<std::function<void()>> checks_;
};

Numbers block_between(int from, int to, std::int64_t count) {
  Numbers values(count);
  for (std::int64_t i = 0; i < count; ++i) values[i] = static_cast<double>((i + from * 31 + to * 7) % 1009);
  return values;
}

Numbers joined_over(int members, const std::function<Numbers(int)>& block) {
  Numbers whole;
  for (int member = 0; member < members; ++member) std::ranges::copy(block(member), std::back_inserter(whole));
  return whole;
}

Numbers summed_over(int members, const std::function<Numbers(int)>& block) {
  Numbers sum = block(0);
  for (int member = 1; member < members; ++member) std::ranges::transform(sum, block(member), sum.begin(), std::plus());
  return sum;
}

void submit_collectives(InFlight& flight, const std::shared_ptr<const comm::Group>& group, std::int64_t count,
                        int root) {
  const GroupCalls calls(group);
  const int own = group->member;
  const int size = group->size();
  const auto from = [&](int member) { return block_between(member, 0, count); };
  const auto to = [&](int member) { return block_between(root, member, count); };
  const Tensor input = flight.tensor(from(own));

  Tensor output = flight.room(count);
  flight.expect(calls.all_reduce({input}, {output}, {}), output, summed_over(size, from));
  output = flight.tensor(from(own));
  flight.expect(calls.reduce(output, output, root, {}), output, own == root ? summed_over(size, from) : from(own));
  output = flight.tensor(from(own));
  flight.expect(calls.broadcast(output, root), output, from(root));
  output = flight.room(size * count);
  flight.expect(calls.gather(input, {output}, root), output,
                own == root ? joined_over(size, from) : Numbers(size * count, -1));
  output = flight.room(count);
  GroupCalls::Blocks apart(size);
  for (int member = 0; member < size; ++member) apart[member] = flight.tensor(to(member));
  flight.expect(calls.scatter(apart, output, root), output, to(own));
  GroupCalls::Blocks arrivals(size);
  for (Tensor& arrival : arrivals) arrival = flight.room(count);
  flight.expect(calls.all_to_all(apart, {}, arrivals, {}), arrivals.back(), to(own));

  // The parts differ in size, and some are empty.
  GroupCalls::Counts parts(size);
  GroupCalls::Counts exchanged(size);
  for (int member = 0; member < size; ++member) {
    parts[member] = count * ((member + root + 1) % 3) / 2;
    exchanged[member] = count * ((member + own) % 3) / 2;
  }
  const Numbers gathered = joined_over(size, [&](int member) { return block_between(member, 0, parts[member]); });
  output = flight.room(gathered.size());
  flight.expect(calls.all_gather(flight.tensor(block_between(own, 0, parts[own])), output, parts), output, gathered);
  Tensor blocks =
      flight.tensor(joined_over(size, [&](int member) { return block_between(own, member, parts[member]); }));
  output = flight.room(parts[own]);
  flight.expect(calls.reduce_scatter(blocks, output, parts, {}), output,
                summed_over(size, [&](int member) { return block_between(member, own, parts[own]); }));
  blocks = flight.tensor(joined_over(size, [&](int member) { return block_between(own, member, exchanged[member]); }));
  output = flight.room(blocks.size());
  flight.expect(calls.all_to_all({blocks}, exchanged, {output}, exchanged), output,
                joined_over(size, [&](int member) { return block_between(member, own, exchanged[member]); }));
}

/// Everybody sends first. The receives name the tags in the opposite order.
void submit_ring(InFlight& flight, const std::shared_ptr<const comm::Group>& group, std::int64_t count) {
  const GroupCalls calls(group);
  const int own = group->member;
  const int previous = (own + group->size() - 1) % group->size();
  for (const int tag : {0, 1}) {
    const Tensor input = flight.tensor(block_between(own, tag, count));
    flight.expect(calls.send(input, (own + 1) % group->size(), tag), input, block_between(own, tag, count));
  }
  for (const int tag : {1, 0}) {
    const Tensor output = flight.room(count);
    flight.expect(calls.receive(output, tag == 1 ? previous : comm::GroupOperation::any_member, tag), output,
                  block_between(previous, tag, count));
  }
}

}  // namespace

void check_groups(comm::Engine& engine, std::int64_t large_count) {
  const comm::World& world = engine.world();
  std::vector<int> all(world.size());
  std::iota(all.begin(), all.end(), 0);
  std::vector<std::shared_ptr<const comm::Group>> groups{engine.open_group("all", all)};
  // The second leaves out rank 0, and lists the others in another order.
  if (world.rank() > 0) groups.push_back(engine.open_group("others", {all.rbegin(), all.rend() - 1}));

  InFlight flight(engine);
  for (const std::int64_t count : {std::int64_t{0}, std::int64_t{3}, std::min<std::int64_t>(large_count, 9001)}) {
    for (const auto& group : groups) {
      submit_collectives(flight, group, count, static_cast<int>((count + 1) % group->size()));
      if (group->size() > 1) submit_ring(flight, group, count);
    }
  }
  flight.check();

  if (world.size() > 1) {
    const Tensor odd = flight.room(world.rank() == 1 ? 3 : 2);
    flight.expect(GroupCalls(groups[0]).all_reduce({odd}, {odd}, {}), odd, {});
    EXPECT_THAT(error_from<comm::JobError>([&] { flight.check(); }), Says("rank 0", "fp32 [2]", "rank 1", "fp32 [3]"));
  }
  for (const auto& group : groups) {
    const GroupOperationPtr barrier = GroupCalls(group).barrier();
    engine.submit(barrier);
    engine.wait(*barrier);
    engine.close_group(group);
  }
}

}  // namespace ringfuse::testing
