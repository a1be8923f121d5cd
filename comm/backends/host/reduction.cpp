#include <algorithm>

#include <ringfuse/comm/backends/host/reduction.hpp>

namespace ringfuse::comm::host {
namespace {

cpu::Fold fold_for(ReduceOp op) {
  if (op == ReduceOp::min) return cpu::Fold::min;
  if (op == ReduceOp::max) return cpu::Fold::max;
  return op == ReduceOp::product ? cpu::Fold::product : cpu::Fold::sum;
}

}  // namespace

Reduction::Reduction(const Arithmetic& arithmetic, int ranks, std::span<const Piece> pieces, std::int64_t first_output)
    : arithmetic_(arithmetic), ranks_(ranks), pieces_(pieces), first_output_(first_output) {
  for (const Piece& piece : pieces) {
    if (&piece != pieces.data()) starts_.push_back(count_);
    count_ += piece.count;
  }
}

Reduction Reduction::over_partials(const Piece& partials) const {
  return {{arithmetic_.wire, arithmetic_.wire, arithmetic_.op}, ranks_, {&partials, 1}};
}

Reduction::Fragment Reduction::next_fragment(Range range, std::int64_t done) const {
  const std::int64_t first = range.begin + done;
  const std::size_t index = std::ranges::upper_bound(starts_, first) - starts_.begin();
  const Piece& piece = pieces_[index];
  const std::int64_t offset = first - (index > 0 ? starts_[index - 1] : 0);
  const cpu::Operand out{piece.to, arithmetic_.type};
  return {cpu::Operand{const_cast<void*>(piece.from), arithmetic_.type} + offset,
          offset >= first_output_ ? out + (offset - first_output_) : cpu::Operand{},
          {done, std::min(range.size - done, piece.count - offset)}};
}

cpu::Operand Reduction::on_wire(const std::byte* wire, Range within) const {
  return {wire != nullptr ? const_cast<std::byte*>(wire) + bytes_of(within.begin) : nullptr, arithmetic_.wire};
}

void Reduction::pack(Range range, std::byte* wire) const {
  for (std::int64_t done = 0; done < range.size;) {
    const auto [in, out, within] = next_fragment(range, done);
    const cpu::Term term{in, arithmetic_.prescale};
    cpu::combine(simd_, {.terms = {&term, 1}, .wire = on_wire(wire, within), .count = within.size});
    done = within.end();
  }
}

void Reduction::unpack(const std::byte* wire, Range range) const {
  for (std::int64_t done = 0; done < range.size;) {
    const auto [in, out, within] = next_fragment(range, done);
    const cpu::Term term{on_wire(wire, within)};
    cpu::combine(simd_, {.terms = {&term, 1},
                         .wire = on_wire(nullptr, within),
                         .out = out,
                         .factor = arithmetic_.postscale,
                         .count = within.size});
    done = within.end();
  }
}

const std::byte* Reduction::send_buffer(Range range, std::byte* scratch) const {
  if (range.size > 0 && arithmetic_.wire == arithmetic_.type && arithmetic_.prescale == 1) {
    const Fragment first = next_fragment(range, 0);
    if (first.within.size == range.size) return static_cast<const std::byte*>(first.in.data);
  }
  pack(range, scratch);
  return scratch;
}

std::byte* Reduction::receive_buffer(Range range, std::byte* scratch) const {
  if (range.size == 0 || arithmetic_.wire != arithmetic_.type || arithmetic_.postscale != 1) return scratch;
  const Fragment first = next_fragment(range, 0);
  return first.within.size == range.size ? static_cast<std::byte*>(first.out.data) : scratch;
}

void Reduction::reduce(std::span<const Partial> partials, Range range, std::byte* wire) const {
  int covered = 0;
  for (const Partial& partial : partials) covered += partial.ranks;
  const bool averages = arithmetic_.op == ReduceOp::average;
  const bool carries_mean = averages && (arithmetic_.wire == DType::fp16 || arithmetic_.wire == DType::bf16);
  const bool complete = covered == ranks_;

  for (std::int64_t done = 0; done < range.size;) {
    const auto [in, out, within] = next_fragment(range, done);
    terms_.clear();
    for (const Partial& partial : partials) {
      const double weight = carries_mean ? partial.ranks : 1;
      terms_.push_back(partial.wire != nullptr ? cpu::Term{on_wire(partial.wire, within), weight}
                                               : cpu::Term{in, weight * arithmetic_.prescale});
    }
    cpu::combine(simd_, {terms_, fold_for(arithmetic_.op), carries_mean || (averages && complete) ? covered : 1.0,
                         on_wire(wire, within), complete ? out : cpu::Operand{}, arithmetic_.postscale, within.size});
    done = within.end();
  }
}

}  // namespace ringfuse::comm::host
