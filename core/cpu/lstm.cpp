#include <algorithm>
#include <cstring>

#include <ringfuse/core/cpu/executors.hpp>
#include <ringfuse/core/cpu/pack.hpp>
#include <ringfuse/core/cpu/rows.hpp>

// The weight is laid out once for all steps. Sequences do not depend on each other, so a thread takes a group of them
// from start to end.

namespace ringfuse::cpu {
namespace {

using kernels::Lstm;
using kernels::LstmGates;

/// Sequences in a group: enough to pay for streaming the weight through the cache, and few enough to leave it room.
constexpr std::int64_t group_size = 32;

/// A stride that is a large power of two would put the same column of all rows in one set of the cache.
std::int64_t padded_stride(std::int64_t columns) { return round_up(columns, 32) + 16; }

/// The recurrent weight as a right-hand factor [depth, columns].
class Panels {
 public:
  Panels(const Team& team, MemoryPool& scratch, const FactorBlock& weight)
      : simd_(team.simd),
        words_(words_for(team, weight.first.type)),
        depth_(weight.depth),
        terms_(depth_in(words_, depth_)),
        width_(panel_width(team.simd)),
        columns_(round_up(weight.width, column_multiple)),
        count_(divide_up(columns_, width_)),
        memory_(scratch.allocate(terms_ * columns_ * size_of(DType::fp32))) {
    team.parallel_for(count_, terms_ * width_, [&](Range part) {
      const std::int64_t first = part.begin * width_;
      pack_panels(simd_, words_, weight.part({0, depth_}, {first, std::min(part.size * width_, weight.width - first)}),
                  panel(part.begin));
    });
  }

  /// The row stride of a product's output.
  std::int64_t stride() const { return padded_stride(columns_); }

  /// Copies a row of the left factor from where it is stored, unless the product takes it in fp32.
  void copy_pairs(Operand row, float* to) const {
    if (words_ == Words::bf16_pairs) std::memcpy(to, row.data, depth_ * size_of(DType::bf16));
  }
  bool takes_floats() const { return words_ == Words::floats; }

  /// Taking the panels `backwards` every other time starts with those that are still in cache.
  void multiply_by(const float* a, std::int64_t a_stride, std::int64_t rows, float* out, bool backwards,
                   Lookahead& lookahead) const {
    for (std::int64_t turn = 0; turn < count_; ++turn) {
      const std::int64_t index = backwards ? count_ - 1 - turn : turn;
      multiply(simd_, {.rows = rows,
                       .columns = std::min(width_, columns_ - index * width_),
                       .depth = terms_,
                       .a = {a, a_stride},
                       .b = panel(index),
                       .out = out + index * width_,
                       .out_stride = stride(),
                       .is_packed = true,
                       .words = words_,
                       .lookahead = &lookahead});
    }
  }

  std::int64_t turns_in(std::int64_t rows) const { return turns_in_product(simd_, rows, columns_, terms_); }

 private:
  float* panel(std::int64_t index) const { return static_cast<float*>(memory_.get()) + index * terms_ * width_; }

  Simd simd_;
  Words words_;
  std::int64_t depth_;
  std::int64_t terms_;
  std::int64_t width_;
  std::int64_t columns_;
  std::int64_t count_;
  std::shared_ptr<void> memory_;
};

/// Has the product prefetch one step of each sequence. Those lie too far apart for the processor's prefetcher.
struct StepsAhead {
  Range group;
  std::int64_t length;
  std::int64_t turns;
  Lookahead lookahead{};

  void set(std::size_t slot, Operand values, std::int64_t size, std::int64_t step) {
    lookahead.set(slot, values + (group.begin * length + step) * size, length * size, group.size, size, turns);
  }
};

void put(const LstmGates& gates, float* first, std::int64_t width) {
  first[0] = gates.input;
  first[width] = gates.forget;
  first[2 * width] = gates.candidate;
  first[3 * width] = gates.output;
}

// The bodies of the two vector loops. In the loops themselves, OpenMP would keep their structs in memory.

float forward_unit(const float* given, const float* product, const float* bias, std::int64_t width, float* gates,
                   float& cell) {
  const auto sum = [&](std::int64_t gate) { return given[gate * width] + product[gate * width] + bias[gate * width]; };
  const LstmGates active = LstmGates{sum(0), sum(1), sum(2), sum(3)}.activated();
  put(active, gates, width);
  return active.advance(cell);
}

void backward_unit(const float* gates, std::int64_t width, float cell_before, float cell, float grad_hidden,
                   float& grad_cell, float* grad_gates) {
  const LstmGates active{gates[0], gates[width], gates[2 * width], gates[3 * width]};
  put(active.gradient(cell_before, cell, grad_hidden, grad_cell), grad_gates, width);
}

void run_forward(Simd simd, const Lstm& lstm, const Panels& weight, Range group) {
  const std::int64_t width = lstm.width;
  Floats products(group.size * weight.stride());
  Floats all_hidden(group.size * padded_stride(width));
  Floats all_cells(group.size * width);
  Floats buffer(5 * width);
  StepsAhead ahead{group, lstm.length, weight.turns_in(group.size)};
  for (std::int64_t step = 0; step < lstm.length; ++step) {
    ahead.set(0, lstm.gates, 4 * width, step);
    ahead.set(1, lstm.cells, width, step);
    ahead.set(2, lstm.hidden, width, step);
    if (step > 0)
      weight.multiply_by(all_hidden.data(), padded_stride(width), group.size, products.data(), step % 2 == 0,
                         ahead.lookahead);
    for (std::int64_t row = 0; row < group.size; ++row) {
      const std::int64_t at = ((group.begin + row) * lstm.length + step) * width;
      const float* product = products.data() + row * weight.stride();
      const float* bias = lstm.bias;
      const float* given = read_floats(simd, lstm.gates + 4 * at, buffer.data(), 4 * width);
      float* gates = place_for(lstm.gates + 4 * at, buffer.data());
      float* factor = all_hidden.data() + row * padded_stride(width);
      float* hidden = weight.takes_floats() ? factor : buffer.data() + 4 * width;
      float* cells = all_cells.data() + row * width;
#pragma omp simd
      for (std::int64_t i = 0; i < width; ++i) {
        hidden[i] = forward_unit(given + i, product + i, bias + i, width, gates + i, cells[i]);
      }
      write_floats(simd, gates, lstm.gates + 4 * at, 4 * width);
      narrow(simd, cells, lstm.cells + at, width);
      narrow(simd, hidden, lstm.hidden + at, width);
      weight.copy_pairs(lstm.hidden + at, factor);
    }
  }
}

void run_backward(Simd simd, const kernels::LstmGradient& gradient, const Panels& weight, Range group) {
  const Lstm& lstm = gradient.forward;
  const std::int64_t width = lstm.width;
  Floats products(group.size * weight.stride());
  Floats all_grad_gates(group.size * padded_stride(4 * width));
  Floats all_grad_cells(group.size * width);
  Floats buffer(7 * width);
  Floats zeros(width);
  StepsAhead ahead{group, lstm.length, weight.turns_in(group.size)};
  for (std::int64_t step = lstm.length - 1; step >= 0; --step) {
    for (std::int64_t row = 0; row < group.size; ++row) {
      const std::int64_t at = ((group.begin + row) * lstm.length + step) * width;
      const auto read = [&](Operand from, std::int64_t slot) {
        return read_floats(simd, from, buffer.data() + slot * width, width);
      };
      const float* gates = read_floats(simd, lstm.gates + 4 * at, buffer.data(), 4 * width);
      const float* cells_before = step > 0 ? read(lstm.cells + (at - width), 4) : zeros.data();
      const float* cells = read(lstm.cells + at, 5);
      const float* upstream = read(gradient.upstream + at, 6);
      const float* from_later = products.data() + row * weight.stride();
      float* grad_gates = all_grad_gates.data() + row * padded_stride(4 * width);
      float* grad_cells = all_grad_cells.data() + row * width;
#pragma omp simd
      for (std::int64_t i = 0; i < width; ++i) {
        backward_unit(gates + i, width, cells_before[i], cells[i], upstream[i] + from_later[i], grad_cells[i],
                      grad_gates + i);
      }
      narrow(simd, grad_gates, lstm.gates + 4 * at, 4 * width);
      weight.copy_pairs(lstm.gates + 4 * at, grad_gates);
    }
    if (step == 0) break;
    ahead.set(0, lstm.gates, 4 * width, step - 1);
    ahead.set(1, lstm.cells, width, std::max<std::int64_t>(step - 2, 0));
    ahead.set(2, gradient.upstream, width, step - 1);
    weight.multiply_by(all_grad_gates.data(), padded_stride(4 * width), group.size, products.data(), step % 2 == 0,
                       ahead.lookahead);
  }
}

void shift_hidden(const kernels::LstmGradient& gradient, Range sequences) {
  const Lstm& lstm = gradient.forward;
  const std::int64_t step_bytes = lstm.width * size_of(lstm.hidden.type);
  for (std::int64_t sequence = sequences.begin; sequence < sequences.end(); ++sequence) {
    const std::int64_t at = sequence * lstm.length * lstm.width;
    std::memset((gradient.hidden_before + at).data, 0, step_bytes);
    std::memcpy((gradient.hidden_before + (at + lstm.width)).data, (lstm.hidden + at).data,
                (lstm.length - 1) * step_bytes);
  }
}

template <class Work>
void for_each_group(const Team& team, const Lstm& lstm, const Work& work) {
  team.parallel_for(lstm.batch, lstm.length * lstm.width * lstm.width, [&](Range own) {
    const std::int64_t groups = divide_up(own.size, group_size);
    for (std::int64_t group = 0; group < groups; ++group) work(even_part(own, groups, group));
  });
}

}  // namespace

void execute(const Team& team, MemoryPool& scratch, const Lstm& lstm) {
  const Panels weight(team, scratch,
                      {lstm.weight, lstm.width, /*depth_is_contiguous=*/true, lstm.width, 4 * lstm.width});
  for_each_group(team, lstm, [&](Range group) { run_forward(team.simd, lstm, weight, group); });
}

void execute(const Team& team, MemoryPool& scratch, const kernels::LstmGradient& gradient) {
  const Lstm& lstm = gradient.forward;
  if (lstm.length == 0) return;
  const Panels weight(team, scratch,
                      {lstm.weight, lstm.width, /*depth_is_contiguous=*/false, 4 * lstm.width, lstm.width});
  for_each_group(team, lstm, [&](Range group) {
    run_backward(team.simd, gradient, weight, group);
    shift_hidden(gradient, group);
  });
}

}  // namespace ringfuse::cpu
