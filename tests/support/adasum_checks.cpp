#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <random>

#include "support/collective_checks.hpp"
#include "support/errors.hpp"

namespace ringfuse::testing {
namespace {

/// The paper's recursion, on the largest power of two below the count and on the rest.
Numbers adasum_by_the_paper(const std::vector<Numbers>& vectors) {
  if (vectors.size() == 1) return vectors[0];
  const auto middle = vectors.begin() + static_cast<std::ptrdiff_t>(std::bit_ceil(vectors.size()) / 2);
  Numbers a = adasum_by_the_paper({vectors.begin(), middle});
  const Numbers b = adasum_by_the_paper({middle, vectors.end()});
  const auto dot = [](const Numbers& x, const Numbers& y) {
    return std::inner_product(x.begin(), x.end(), y.begin(), 0.0);
  };
  const double of_a = dot(a, a) > 0 ? 1 - dot(a, b) / (2 * dot(a, a)) : 1;
  const double of_b = dot(b, b) > 0 ? 1 - dot(a, b) / (2 * dot(b, b)) : 1;
  std::ranges::transform(a, b, a.begin(), [&](double x, double y) { return of_a * x + of_b * y; });
  return a;
}

std::vector<Numbers> averages_of_nodes(const comm::Topology& topology, const std::vector<Numbers>& by_rank) {
  std::vector<Numbers> averages(topology.node_count(), Numbers(by_rank[0].size()));
  for (int rank = 0; rank < std::ssize(by_rank); ++rank) {
    const int node = topology.node_of(rank);
    const auto share = static_cast<double>(topology.ranks_on(node).size());
    for (std::size_t i = 0; i < by_rank[rank].size(); ++i) averages[node][i] += by_rank[rank][i] / share;
  }
  return averages;
}

}  // namespace

void check_adasum(comm::Engine& engine, std::int64_t large_count) {
  using comm::ReduceOp;
  const comm::World& world = engine.world();
  std::mt19937 random(11);
  for (const auto& [type, op, tolerance] :
       {std::tuple{DType::fp64, ReduceOp::adasum, 1e-11}, std::tuple{DType::fp32, ReduceOp::adasum_of_nodes, 1e-5},
        std::tuple{DType::fp16, ReduceOp::adasum, 1e-3}}) {
    std::vector<Tensor> tensors;
    std::vector<Numbers> expected;
    for (const std::int64_t count : {std::int64_t{1}, std::int64_t{0}, large_count / 10, std::int64_t{5}}) {
      // Their mean is not zero, so the vectors are far from orthogonal. Rank 0's last tensor is all zeros.
      std::vector<Numbers> by_rank(world.size(), Numbers(count));
      for (int rank = count == 5 ? 1 : 0; rank < world.size(); ++rank)
        std::ranges::generate(by_rank[rank], [&] { return static_cast<double>(random() % 64) / 16 - 1; });
      tensors.push_back(tensor_of(engine.device(), {count}, type, by_rank[world.rank()]));
      expected.push_back(
          adasum_by_the_paper(op == ReduceOp::adasum ? by_rank : averages_of_nodes(world.topology(), by_rank)));
    }
    all_reduce(engine, "adasum", tensors, tensors, {.op = op}).wait();
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      const auto is_near = [limit = tolerance](double a, double b) {
        return std::abs(a - b) <= limit * (1 + std::abs(b));
      };
      EXPECT_TRUE(std::ranges::equal(numbers_in(tensors[i]), expected[i], is_near))
          << name_of(type) << ", tensor " << i;
    }
  }
  const Tensor whole = filled(engine, {2}, 1, DType::int32);
  EXPECT_THAT(error_from([&] { all_reduce(engine, "whole", whole, {.op = ReduceOp::adasum}).wait(); }),
              Says("Adasum needs floating-point values"));
}

}  // namespace ringfuse::testing
