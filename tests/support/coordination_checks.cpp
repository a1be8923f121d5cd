#include <cmath>
#include <random>

#include <ringfuse/comm/buckets/gradient_exchange.hpp>

#include "support/collective_checks.hpp"
#include "support/errors.hpp"

// The checks of collective_checks.hpp in which the ranks do different things.

namespace ringfuse::testing {
namespace {

using comm::Engine;
using comm::Handle;
using comm::ReduceOp;

comm::BucketPlan three_buckets() { return {{{"a", {5}}, {"b", {300}}, {"c", {2}}}, {DType::fp32, 0, 0}}; }

void write_gradient(comm::GradientExchange& exchange, std::size_t tensor, double value) {
  const Shape& shape = exchange.plan().tensors()[tensor].shape;
  exchange.gradients()
      .view(exchange.plan().offset_of(tensor), shape)
      .copy_from(tensor_of(exchange.gradients().device(), shape, DType::fp32, Numbers(element_count(shape), value)));
  exchange.mark_ready(tensor);
}

void expect_gradients(const comm::GradientExchange& exchange, double value) {
  const Numbers values = numbers_in(exchange.gradients());
  for (std::size_t tensor = 0; tensor < 3; ++tensor) EXPECT_EQ(values[exchange.plan().offset_of(tensor)], value);
}

}  // namespace

void check_join(Engine& engine) {
  const int rank = engine.world().rank();
  const int ranks = engine.world().size();
  comm::GradientExchange exchange(engine, three_buckets(), 0);
  for (const int longest : {0, ranks - 1}) {
    const auto steps_of = [&](int each) { return each == longest ? 4 : each % 3; };
    for (int step = 0; step < steps_of(rank); ++step) {
      int active = 0;
      for (int each = 0; each < ranks; ++each) active += steps_of(each) > step ? 1 : 0;
      const Handle count = all_reduce(engine, "count", filled(engine, {2}, 1), {.op = ReduceOp::sum});
      for (std::size_t tensor = 0; tensor < 3; ++tensor) write_gradient(exchange, tensor, ranks);
      exchange.finish_step();
      expect_gradients(exchange, active);
      EXPECT_EQ(numbers_in(count.wait()), Numbers(2, active));
    }
    if (rank == longest && ranks > 1) {
      barrier(engine);
      EXPECT_THAT(error_from<comm::JobError>([&] { all_gather(engine, "late", filled(engine, {1}, 0)).wait(); }),
                  Says("all-gather 'late'", "has joined"));
    }
    EXPECT_EQ(engine.join(), longest);
  }
}

void check_mismatches(Engine& engine) {
  const int last = engine.world().size() - 1;
  const bool is_odd = engine.world().rank() == last;
  const Tensor usual = filled(engine, {2, 3}, 1);
  const auto error_of = [](const Handle& handle) { return error_from<comm::JobError>([&] { handle.wait(); }); };
  const std::string odd_rank = "rank " + std::to_string(last) + " on ";

  const std::vector<std::int64_t> too_many(last + 1, 3);
  const Tensor rows = filled(engine, {last + 1}, 1);
  EXPECT_THAT(error_of(all_to_all(engine, "w", rows, is_odd ? too_many : std::vector<std::int64_t>())),
              Says("'w' on " + odd_rank, "splits are [3"));
  EXPECT_THAT(error_of(broadcast(engine, "w", usual, usual, last + 1)), Says("'w'", "the root"));
  EXPECT_THAT(error_of(all_gather(engine, "w", filled(engine, {}, 1))), Says("scalar has no rows"));
  EXPECT_THAT(error_of(all_reduce(engine, "w", filled(engine, {1}, 1, DType::boolean))), Says("booleans"));
  EXPECT_THAT(error_of(all_reduce(engine, "w", usual, {.wire = DType::int32})), Says("fp32 cannot be sent as int32"));
  EXPECT_THAT(error_of(all_reduce(engine, "w", usual, {.prescale = NAN})), Says("not finite"));
  EXPECT_THAT(error_of(all_reduce(engine, "w", {usual}, {filled(engine, {5}, 0)})), Says("output of its size"));
  if (last == 0) return;

  const auto expect_difference = [&](const Handle& handle, const std::string& aspect, const std::string& first,
                                     const std::string& second) {
    EXPECT_THAT(error_of(handle), Says(aspect + " of 'w'", "has " + first + ", but " + odd_rank, "has " + second));
  };
  const auto reduce = [&](const Tensor& tensor, const comm::ReduceOptions& options) {
    return is_odd ? all_reduce(engine, "w", tensor, options) : all_reduce(engine, "w", usual);
  };
  expect_difference(reduce(filled(engine, {3, 2}, 1), {}), "shape", "[2, 3]", "[3, 2]");
  expect_difference(reduce(filled(engine, {2, 3}, 1, DType::int32), {}), "type", "fp32", "int32");
  expect_difference(reduce(usual, {.op = ReduceOp::sum}), "operation", "average", "sum");
  expect_difference(reduce(usual, {.postscale = 0.5}), "post-scale", "1", "0.5");
  expect_difference(reduce(usual, {.wire = DType::bf16}), "wire type", "fp32", "bf16");
  expect_difference(broadcast(engine, "w", usual, usual, is_odd ? 1 : 0), "root", "0", "1");
  expect_difference(all_gather(engine, "w", is_odd ? filled(engine, {1, 4}, 1) : usual), "shape", "[any, 3]",
                    "[any, 4]");
  expect_difference(is_odd ? all_gather(engine, "w", usual) : all_reduce(engine, "w", usual), "collective",
                    "all-reduce", "all-gather");

  // A name that is pending on one rank fails too, so that it is not matched with the next step's.
  std::optional<Handle> pending;
  if (is_odd) {
    pending = all_reduce(engine, "loss", filled(engine, {2, 3}, 100));
    EXPECT_THAT(error_from([&] { all_reduce(engine, "loss", usual); }), Says("'loss' is in flight"));
  }
  const std::string message = error_of(all_reduce(engine, is_odd ? "lose" : "lost", usual));
  EXPECT_THAT(message, Says("rank 0 on ", "'lost'", odd_rank, "'lose'"));
  EXPECT_TRUE(!is_odd || error_of(*pending) == message);
  EXPECT_EQ(numbers_in(all_reduce(engine, "loss", usual).wait()), Numbers(6, 1));

  const Handle unawaited = all_reduce(engine, is_odd ? "b" : "a", usual);
  engine.join();
  EXPECT_THAT(error_of(unawaited), Says("'a'", "'b'"));
}

void check_names_between_buckets(Engine& engine) {
  const int rank = engine.world().rank();
  const int ranks = engine.world().size();
  comm::GradientExchange first(engine, three_buckets(), 0);
  comm::GradientExchange second(engine, three_buckets(), 0);
  std::mt19937 choice(rank);
  const auto submit = [&](const std::string& name) {
    return all_reduce(engine, name, filled(engine, {1}, 1), {.op = ReduceOp::sum});
  };
  const auto expect_sum = [&](const Handle& handle) { EXPECT_EQ(numbers_in(handle.wait())[0], ranks); };
  for (int step = 0; step < 6; ++step) {
    const Handle before = submit("waited for early on some ranks");
    if (choice() % 2 == 0) expect_sum(before);
    std::optional<Handle> whenever;
    if (choice() % 2 == 0) whenever = submit("submitted late on some ranks");
    for (std::size_t tensor = 0; tensor < 3; ++tensor) {
      write_gradient(first, tensor, 2 * rank + step);
      write_gradient(second, 2 - tensor, -2 * rank);
      if (tensor == 0) expect_sum(submit("in the middle of backward"));
    }
    first.finish_step();
    second.finish_step();
    expect_gradients(first, ranks - 1 + step);
    expect_gradients(second, 1 - ranks);
    expect_sum(whenever ? *whenever : submit("submitted late on some ranks"));
    expect_sum(before);
  }
  if (ranks == 1) return;

  // A deadlock: rank 0 has launched a bucket that the others fill only after the named collective.
  if (rank == 0) write_gradient(first, 0, 1);
  EXPECT_THAT(error_from<comm::JobError>([&] { submit("misplaced").wait(); }), Says("'misplaced'", "same point"));
  for (std::size_t tensor = rank == 0 ? 1 : 0; tensor < 3; ++tensor) write_gradient(first, tensor, 1);
  first.finish_step();
  expect_gradients(first, 1);
}

}  // namespace ringfuse::testing
