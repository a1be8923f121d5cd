#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <thread>

#include "support/array.hpp"
#include "support/collective_checks.hpp"
#include "support/errors.hpp"

namespace ringfuse::testing {
namespace {

using comm::Engine;
using comm::Handle;
using comm::ReduceOp;

template <class Use>
void with_storage(DType type, const Use& use) {
  if (type == DType::fp64) return use(double());
  if (type == DType::int8) return use(std::int8_t());
  if (type == DType::int16) return use(std::int16_t());
  if (type == DType::int32) return use(std::int32_t());
  if (type == DType::int64) return use(std::int64_t());
  use(std::uint8_t());
}

Numbers generate(std::int64_t count, const std::function<double(std::int64_t)>& value) {
  Numbers values(count);
  for (std::int64_t i = 0; i < count; ++i) values[i] = value(i);
  return values;
}

/// A rank's input value. It is small, so that sums and products over 32 ranks are exact in every type and order.
double term(DType type, ReduceOp op, int rank, int ranks, std::int64_t i) {
  const std::int64_t mixed = (i % 1009 * 7 + rank * (i % 5 + 3)) % 7;
  if (type == DType::boolean)
    return i % (ranks + 2) == rank ? static_cast<double>(i % 2) : static_cast<double>(1 - i % 2);
  const bool is_signed = type != DType::uint8;
  if (op == ReduceOp::product) return i % ranks == rank ? 3 : (is_signed && mixed < 2 ? -1 : 1);
  return static_cast<double>(is_signed ? mixed - 3 : mixed);
}

double reduced(DType type, ReduceOp op, int ranks, std::int64_t i) {
  double result = term(type, op, 0, ranks, i);
  for (int rank = 1; rank < ranks; ++rank) {
    const double next = term(type, op, rank, ranks, i);
    if (op == ReduceOp::min || op == ReduceOp::max) {
      result = op == ReduceOp::min ? std::min(result, next) : std::max(result, next);
    } else {
      result = op == ReduceOp::product ? result * next : result + next;
    }
  }
  if (op != ReduceOp::average) return result;
  if (is_integer(type)) return std::trunc(result / ranks);
  return type == DType::fp32 ? static_cast<float>(result / ranks) : result / ranks;
}

/// Results are exact, except for a 16-bit average, in which each partial mean (below 4) is rounded.
void expect_reduced(const Tensor& result, ReduceOp op, int ranks, std::int64_t first) {
  const DType type = result.type();
  const double half_step = type == DType::fp16 ? 0x1p-10 : 0x1p-7;
  const double allowed =
      op == ReduceOp::average && is_floating(type) && type != DType::fp32 ? half_step * (ranks + 1) / 2 : 0;
  const Numbers values = numbers_in(result);
  for (std::int64_t i = 0; i < result.size(); ++i) {
    ASSERT_NEAR(values[i], reduced(type, op, ranks, first + i), allowed) << "element " << i;
  }
}

/// Submits a collective, and returns the function that waits for it and checks the result.
using Case = std::function<std::function<void()>(const std::string& name)>;

/// Each rank submits the cases in its own random order, and waits for them in another.
void run_in_any_order(Engine& engine, std::vector<std::pair<std::string, Case>> cases) {
  std::mt19937 order(engine.world().rank());
  std::shuffle(cases.begin(), cases.end(), order);
  std::vector<std::pair<std::string, std::function<void()>>> checks;
  checks.reserve(cases.size());
  for (const auto& [name, submit] : cases) checks.emplace_back(name, submit(name));
  std::shuffle(checks.begin(), checks.end(), order);
  for (const auto& [name, check] : checks) {
    SCOPED_TRACE(name);
    check();
  }
}

template <class... Parts>
std::string title(const Parts&... parts) {
  ::testing::Message text;
  ((text << parts << ' '), ...);
  return text.GetString();
}

Case reduction_case(Engine& engine, DType type, ReduceOp op, std::int64_t rows, bool scatters) {
  return [=, &engine](const std::string& name) -> std::function<void()> {
    const int rank = engine.world().rank();
    const int ranks = engine.world().size();
    const std::int64_t width = scatters ? 3 : 1;
    const Numbers own = generate(rows * width, [&](std::int64_t i) { return term(type, op, rank, ranks, i); });
    const Tensor input = tensor_of(engine.device(), {rows, width}, type, own);
    const Handle handle =
        scatters ? reduce_scatter(engine, name, input, {.op = op}) : all_reduce(engine, name, input, {.op = op});
    const std::int64_t before = scatters ? rank * (rows / ranks) + std::min<std::int64_t>(rank, rows % ranks) : 0;
    const std::int64_t own_rows = scatters ? rows / ranks + (rank < rows % ranks ? 1 : 0) : rows;
    return [=] {
      ASSERT_EQ(handle.wait().shape(), (Shape{own_rows, width}));
      expect_reduced(handle.wait(), op, ranks, before * width);
      EXPECT_TRUE(!scatters || numbers_in(input) == own);
    };
  };
}

/// What `from` sends `to`.
Numbers block(int from, int to, std::int64_t count, DType type) {
  return generate(count, [&](std::int64_t i) {
    return static_cast<double>((i + 5 * from + 11 * to) % (type == DType::boolean ? 2 : 127));
  });
}

/// An all-gather or all-to-all in which `from` sends `to` `rows(from, to)` rows of two values. An all-gather sends
/// every rank the block meant for rank 0.
Case exchange_case(Engine& engine, DType type, bool gathers, const std::function<std::int64_t(int, int)>& rows) {
  return [=, &engine](const std::string& name) -> std::function<void()> {
    const int rank = engine.world().rank();
    Numbers sent;
    Numbers expected;
    std::vector<std::int64_t> splits;
    std::vector<std::int64_t> received;
    for (int other = 0; other < engine.world().size(); ++other) {
      splits.push_back(gathers && other > 0 ? 0 : rows(rank, other));
      received.push_back(rows(other, gathers ? 0 : rank));
      std::ranges::copy(block(rank, other, 2 * splits.back(), type), std::back_inserter(sent));
      std::ranges::copy(block(other, gathers ? 0 : rank, 2 * received.back(), type), std::back_inserter(expected));
    }
    const Tensor input = tensor_of(engine.device(), {std::ssize(sent) / 2, 2}, type, sent);
    if (std::ranges::count(splits, splits[0]) == std::ssize(splits)) splits.clear();
    const Handle handle = gathers ? all_gather(engine, name, input) : all_to_all(engine, name, input, splits);
    return [=] {
      EXPECT_EQ(handle.wait().shape(), (Shape{std::ssize(expected) / 2, 2}));
      EXPECT_TRUE(numbers_in(handle.wait()) == expected);
      EXPECT_EQ(handle.received_rows(), received);
    };
  };
}

Case broadcast_case(Engine& engine, DType type, int root, std::int64_t count, bool in_place) {
  return [=, &engine](const std::string& name) -> std::function<void()> {
    const Numbers own = block(engine.world().rank(), 0, count, type);
    const Tensor input = tensor_of(engine.device(), {count}, type, own);
    const Handle handle =
        broadcast(engine, name, input, in_place ? input : Tensor::zeros(engine.device(), {count}, type), root);
    return [=] {
      EXPECT_TRUE(numbers_in(handle.wait()) == block(root, 0, count, type));
      EXPECT_TRUE(in_place || numbers_in(input) == own);
    };
  };
}

}  // namespace

Tensor tensor_of(Device& device, const Shape& shape, DType type, const Numbers& values) {
  if (is_floating(type)) return upload(device, {shape, values}, type);
  Tensor tensor;
  with_storage(type, [&]<class Stored>(Stored /*type*/) {
    const std::vector<Stored> stored(values.begin(), values.end());
    tensor = Tensor::from_bytes(device, shape, type, std::as_bytes(std::span(stored)));
  });
  return tensor;
}

Numbers numbers_in(const Tensor& tensor) {
  if (is_floating(tensor.type())) return download(tensor).values;
  const std::vector<std::byte> bytes = tensor.to_bytes();
  Numbers values;
  with_storage(tensor.type(), [&]<class Stored>(Stored /*type*/) {
    const auto* stored = reinterpret_cast<const Stored*>(bytes.data());
    values.assign(stored, stored + tensor.size());
  });
  return values;
}

Tensor filled(Engine& engine, const Shape& shape, double value, DType type) {
  return tensor_of(engine.device(), shape, type, Numbers(element_count(shape), value));
}

void check_reductions(Engine& engine, std::int64_t large_count) {
  const int ranks = engine.world().size();
  std::vector<std::pair<std::string, Case>> cases;
  for (const DType type : all_types) {
    for (const ReduceOp op : {ReduceOp::average, ReduceOp::sum, ReduceOp::min, ReduceOp::max, ReduceOp::product}) {
      if (type == DType::boolean && op != ReduceOp::min && op != ReduceOp::max) continue;
      for (const std::int64_t count : {0, 1, 3, 131}) {
        cases.emplace_back(title(name_of(op), name_of(type), count), reduction_case(engine, type, op, count, false));
      }
      const std::int64_t rows = std::array{0, 1, ranks, 2 * ranks + 1}[cases.size() % 4];
      cases.emplace_back(title("scatter", name_of(op), name_of(type), rows),
                         reduction_case(engine, type, op, rows, true));
    }
  }
  for (const auto& [type, op] : {std::pair(DType::fp32, ReduceOp::average),
                                 {DType::fp16, ReduceOp::average},
                                 {DType::bf16, ReduceOp::sum},
                                 {DType::int8, ReduceOp::average},
                                 {DType::fp64, ReduceOp::max}}) {
    cases.emplace_back(title("large", name_of(type)), reduction_case(engine, type, op, large_count, false));
    cases.emplace_back(title("large scatter", name_of(type)), reduction_case(engine, type, op, large_count / 3, true));
  }
  run_in_any_order(engine, cases);
}

void check_scales_groups_and_wires(Engine& engine) {
  const double rank = engine.world().rank();
  const double ranks = engine.world().size();
  const double sum = ranks * (ranks - 1) / 2;
  for (const DType type : {DType::fp32, DType::fp64, DType::int32}) {
    const std::vector inputs{filled(engine, {3, 2}, 4 * rank, type), filled(engine, {0}, 0, type),
                             filled(engine, {20001}, 8, type)};
    const std::vector outputs{filled(engine, {6}, 0, type), inputs[1], inputs[2]};
    all_reduce(engine, "group", inputs, outputs, {.op = ReduceOp::sum, .prescale = 0.25, .postscale = -3}).wait();
    EXPECT_EQ(numbers_in(inputs[0]), Numbers(6, 4 * rank));
    EXPECT_EQ(numbers_in(outputs[0]), Numbers(6, -3 * sum));
    EXPECT_TRUE(numbers_in(outputs[2]) == Numbers(20001, -6 * ranks));
  }

  // bf16 cannot represent 257, which shows the wire type; MPI_Allreduce has no 16-bit floats. The scales keep a value
  // within fp16's range while it is sent.
  const auto through = [&](double value, const comm::ReduceOptions& options) {
    return numbers_in(all_reduce(engine, "wire", filled(engine, {}, value), options).wait())[0];
  };
  EXPECT_EQ(through(257, {.op = ReduceOp::max, .wire = DType::bf16}),
            engine.description() == "MPI_Allreduce" ? 257 : 256);
  EXPECT_EQ(through(257, {.op = ReduceOp::max, .wire = DType::fp16}), 257);
  EXPECT_EQ(through(0x1p30, {.prescale = 0x1p-25, .postscale = 0x1p25, .wire = DType::fp16}), 0x1p30);
  EXPECT_EQ(numbers_in(all_reduce(engine, "no wrap", filled(engine, {1}, 250, DType::uint8)).wait())[0], 250);

  const Handle wrapped = all_reduce(engine, "wrap", filled(engine, {300}, 100, DType::int8), {.op = ReduceOp::sum});
  EXPECT_EQ(numbers_in(wrapped.wait()), Numbers(300, std::fmod(100 * ranks + 128, 256) - 128));

  const Tensor on_host = tensor_of(engine.host(), {1}, DType::int64, {0x1p40 + rank});
  EXPECT_EQ(numbers_in(all_reduce(engine, "on the host", on_host, {.op = ReduceOp::sum}).wait())[0],
            0x1p40 * ranks + sum);
}

void check_data_movement(Engine& engine, std::int64_t large_count) {
  const int ranks = engine.world().size();
  std::vector<std::pair<std::string, Case>> cases;
  const auto add_exchanges = [&](const std::string& name, DType type,
                                 const std::function<std::int64_t(int, int)>& rows) {
    cases.emplace_back(title("gather", name, name_of(type)), exchange_case(engine, type, true, rows));
    cases.emplace_back(title("swap", name, name_of(type)), exchange_case(engine, type, false, rows));
  };
  for (const DType type : all_types) {
    add_exchanges("uneven", type, [](int from, int to) { return (from + 2 * to + 1) % 4; });
    const int root = static_cast<int>(type) % ranks;
    cases.emplace_back(title("broadcast", name_of(type)), broadcast_case(engine, type, root, 7, root % 2 == 0));
  }
  add_exchanges("even", DType::fp32, [](int, int) { return 3; });
  add_exchanges("empty", DType::fp32, [](int, int) { return 0; });
  add_exchanges("large", DType::int32, [=](int from, int to) { return large_count / ranks * ((from + to + 1) % 3); });
  cases.emplace_back("empty broadcast", broadcast_case(engine, DType::fp32, 0, 0, true));
  cases.emplace_back("large broadcast", broadcast_case(engine, DType::fp64, ranks - 1, large_count, false));
  run_in_any_order(engine, cases);
}

void check_process_sets(Engine& engine) {
  const int rank = engine.world().rank();
  const int ranks = engine.world().size();
  std::vector<std::vector<int>> lists(2);
  for (int each = ranks - 1; each >= 0; --each) {
    if (each % 2 == 0) lists[0].push_back(each);
    if (each >= ranks / 2) lists[1].push_back(each);  // Excludes the root of the tree, unless it is the only rank.
  }
  std::vector<comm::ProcessSet> sets;
  std::vector<std::pair<std::string, Case>> cases;
  for (const std::vector<int>& list : lists) {
    const comm::ProcessSet set = sets.emplace_back(engine.add_process_set(list));
    if (std::ranges::count(list, rank) == 0) {
      EXPECT_THAT(error_from([&] { barrier(engine, set); }), Says("is not in process set"));
      continue;
    }
    cases.emplace_back(title("set", set.id), [&, set](const std::string& /*name*/) -> std::function<void()> {
      const Tensor own = filled(engine, {1}, rank);
      const Handle sum =
          all_reduce(engine, "same name", filled(engine, {40000}, rank), {.op = ReduceOp::sum, .set = set});
      const Handle gathered = all_gather(engine, "gathered", own, set);
      const Handle sent = broadcast(engine, "sent", own, filled(engine, {1}, 0), list.front(), set);
      return [=] {
        EXPECT_TRUE(numbers_in(sum.wait()) == Numbers(40000, std::accumulate(list.begin(), list.end(), 0)));
        EXPECT_EQ(numbers_in(gathered.wait()), Numbers(list.rbegin(), list.rend()));
        EXPECT_EQ(numbers_in(sent.wait())[0], list.front());
      };
    });
  }
  run_in_any_order(engine, cases);
  barrier(engine);
  for (const comm::ProcessSet set : sets) engine.remove_process_set(set);
  EXPECT_THAT(error_from([&] { barrier(engine, sets[0]); }), Says("removed"));
  EXPECT_THAT(error_from<comm::JobError>([&] {
                engine.add_process_set({0, ranks});
              }),
              Says("is not a valid process set"));
}

void check_same_bits_under_delays(Engine& engine, std::int64_t large_count) {
  comm::World& world = engine.world();
  std::vector<std::vector<std::size_t>> reruns;
  for (int rerun = 0; rerun < 2; ++rerun) {
    std::mt19937 timing(100 * rerun + world.rank());
    std::vector<Handle> handles;
    for (int tensor = 0; tensor < 24; ++tensor) {
      const Array values = random_array({tensor == 7 ? large_count : 40 * tensor}, 100 * world.rank() + tensor);
      handles.push_back(all_reduce(engine, title("noise", tensor), upload(engine.device(), values),
                                   {.wire = tensor % 3 == 0 ? DType::fp32 : DType::fp16}));
      if (timing() % 4 == 0) std::this_thread::sleep_for(std::chrono::microseconds(timing() % 1000));
    }
    std::string bits;
    for (const Handle& handle : handles) {
      for (const std::byte byte : handle.wait().to_bytes()) bits.push_back(static_cast<char>(byte));
    }
    reruns.push_back(world.all_gather(std::hash<std::string>()(bits)));
    EXPECT_THAT(reruns.back(), ::testing::Each(reruns.back()[0]));
  }
  // Fusion depends on timing, and only our own algorithms give the same bits regardless.
  const bool is_ours =
      engine.description().find("NCCL") == std::string::npos && engine.description() != "MPI_Allreduce";
  EXPECT_TRUE(!is_ours || reruns[0] == reruns[1]);
}

void check_fp16_extremes(Engine& engine) {
  const Numbers extremes{60000, 65504, 0x1p-24, -0x1p-24};
  for (const std::int64_t count : {4, 40000}) {
    const Numbers values = generate(count, [&](std::int64_t i) { return extremes[i % 4]; });
    for (const DType type : {DType::fp16, DType::fp32}) {
      const Handle mean =
          all_reduce(engine, "extremes", tensor_of(engine.device(), {count}, type, values), {.wire = DType::fp16});
      EXPECT_TRUE(numbers_in(mean.wait()) == values);
    }
  }
}

void check_all_collectives(Engine& engine, std::int64_t large_count) {
  check_reductions(engine, large_count);
  check_scales_groups_and_wires(engine);
  check_data_movement(engine, large_count);
  check_process_sets(engine);
  check_join(engine);
  check_mismatches(engine);
  check_names_between_buckets(engine);
  check_same_bits_under_delays(engine, large_count);
  check_groups(engine, large_count);
  check_adasum(engine, large_count);
  barrier(engine);
}

}  // namespace ringfuse::testing
