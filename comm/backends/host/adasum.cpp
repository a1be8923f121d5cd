#include <algorithm>
#include <span>

#include <ringfuse/comm/backends/host/adasum.hpp>
#include <ringfuse/comm/backends/host/reduction.hpp>

// Each member receives one slice of everybody's values, and runs the whole tree on it. Only the dot products are summed
// over the members, once for each level. So it sends as many bytes as a ring does.

namespace ringfuse::comm::host {
namespace {

/// One slice of every leaf of the tree, in fp32 or fp64.
template <class Real>
class AdasumSlices {
 public:
  AdasumSlices(const Work& work, Range slice, int members)
      : wire_(work.arithmetic.wire), length_(slice.size), values_(members * slice.size) {
    std::int64_t start = -slice.begin;
    for (const Piece& piece : work.pieces) {
      const std::int64_t first = std::clamp<std::int64_t>(start, 0, length_);
      start += piece.count;
      tensors_.push_back({first, std::clamp<std::int64_t>(start, 0, length_) - first});
    }
  }

  void unpack(const std::byte* received, const std::vector<std::vector<int>>& leaves) {
    const Piece whole{values_.data(), values_.data(), std::ssize(values_)};
    Reduction({type, wire_}, 1, {&whole, 1}).unpack(received, {0, whole.count});
    for (const std::vector<int>& leaf : leaves) {
      Real* const sum = level_.emplace_back(values_.data() + leaf[0] * length_);
      for (std::size_t other = 1; other < leaf.size(); ++other)
        std::transform(sum, sum + length_, values_.data() + leaf[other] * length_, sum, std::plus());
      const auto count = static_cast<Real>(leaf.size());
      if (count > 1) std::transform(sum, sum + length_, sum, [count](Real value) { return value / count; });
    }
  }

  bool is_combined() const { return level_.size() == 1; }

  /// This slice's share of a.b, a.a and b.b, for each pair of the level and each tensor.
  std::vector<double> dot_products() const {
    std::vector<double> products;
    for (std::size_t pair = 0; pair + 1 < level_.size(); pair += 2) {
      const Real* const a = level_[pair];
      const Real* const b = level_[pair + 1];
      for (const Range tensor : tensors_) {
        double ab = 0;
        double aa = 0;
        double bb = 0;
        for (std::int64_t i = tensor.begin; i < tensor.end(); ++i) {
          ab += static_cast<double>(a[i]) * b[i];
          aa += static_cast<double>(a[i]) * a[i];
          bb += static_cast<double>(b[i]) * b[i];
        }
        products.insert(products.end(), {ab, aa, bb});
      }
    }
    return products;
  }

  void combine_pairs(std::span<const double> products) {
    const auto factor = [](double ab, double norm) { return static_cast<Real>(norm == 0 ? 1 : 1 - ab / (2 * norm)); };
    std::vector<Real*> above;
    for (std::size_t pair = 0; pair < level_.size(); pair += 2) {
      Real* const a = above.emplace_back(level_[pair]);
      if (pair + 1 == level_.size()) break;
      const Real* const b = level_[pair + 1];
      for (const Range tensor : tensors_) {
        const Real of_a = factor(products[0], products[1]);
        const Real of_b = factor(products[0], products[2]);
        for (std::int64_t i = tensor.begin; i < tensor.end(); ++i) a[i] = of_a * a[i] + of_b * b[i];
        products = products.subspan(3);
      }
    }
    level_ = std::move(above);
  }

  void pack(std::byte* wire) const {
    const Piece root{level_[0], level_[0], length_};
    Reduction({type, wire_}, 1, {&root, 1}).pack({0, length_}, wire);
  }

 private:
  static constexpr DType type = sizeof(Real) == 8 ? DType::fp64 : DType::fp32;

  DType wire_;
  std::int64_t length_;
  std::vector<Real> values_;
  std::vector<Range> tensors_;  ///< Each tensor's part of the slice, which may be empty.
  std::vector<Real*> level_;
};

template <class Real>
Task adasum_in(Backend& backend, int member, const std::vector<std::vector<int>>& leaves, const Work& work) {
  int members = 0;
  for (const std::vector<int>& leaf : leaves) members += static_cast<int>(leaf.size());
  const Reduction reduction(work.arithmetic, members, work.pieces);
  const Range whole{0, reduction.count()};
  const Range own = even_part(whole, members, member);
  const DType wire = work.arithmetic.wire;

  std::vector<std::byte> packed(reduction.bytes_of(whole.size));
  std::vector<std::byte> received(reduction.bytes_of(members * own.size));
  reduction.pack(whole, packed.data());
  Work exchange{Collective::all_to_all, {wire, wire}, {{packed.data(), received.data(), whole.size}}};
  for (int each = 0; each < members; ++each) exchange.send_counts.push_back(even_part(whole, members, each).size);
  exchange.receive_counts.assign(members, own.size);
  co_await backend.run(exchange);

  AdasumSlices<Real> slices(work, own, members);
  slices.unpack(received.data(), leaves);
  while (!slices.is_combined()) {
    std::vector<double> products = slices.dot_products();
    const Work sum{
        Collective::all_reduce, {DType::fp64, DType::fp64}, {{products.data(), products.data(), std::ssize(products)}}};
    co_await backend.run(sum);
    slices.combine_pairs(products);
  }

  std::byte* const result = packed.data() + reduction.bytes_of(own.begin);
  slices.pack(result);
  const Work gather{
      Collective::all_gather, {wire, wire}, {{result, packed.data(), own.size}}, {}, exchange.send_counts};
  co_await backend.run(gather);
  reduction.unpack(packed.data(), whole);
}

}  // namespace

Task adasum(Backend& backend, int member, const std::vector<std::vector<int>>& leaves, const Work& work) {
  return work.arithmetic.type == DType::fp64 ? adasum_in<double>(backend, member, leaves, work)
                                             : adasum_in<float>(backend, member, leaves, work);
}

}  // namespace ringfuse::comm::host
