#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include <ringfuse/core/autocast.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/graph_node.hpp>
#include <ringfuse/core/recomputation.hpp>

namespace ringfuse {
namespace {

/// Collects the ops that this thread records while it exists.
struct OpRecorder {
  static inline thread_local OpRecorder* active = nullptr;

  explicit OpRecorder(bool repeats) : is_repeating(repeats), outer(std::exchange(active, this)) {}
  ~OpRecorder() { active = outer; }
  OpRecorder(const OpRecorder&) = delete;
  OpRecorder& operator=(const OpRecorder&) = delete;

  bool is_repeating;
  OpRecorder* outer;
  std::vector<std::shared_ptr<GraphNode>> nodes;
};

}  // namespace

class Recomputation::Block : public std::enable_shared_from_this<Block> {
 public:
  Block(const std::vector<std::shared_ptr<GraphNode>>& nodes, std::function<void()> repeat)
      : repeat_(std::move(repeat)), autocast_(Autocast::policy()) {
    for (const std::shared_ptr<GraphNode>& node : nodes) ops_.push_back({node, node->shape});
  }

  void drop_activations() {
    for (std::size_t index = 0; index < ops_.size(); ++index) {
      const std::shared_ptr<GraphNode> node = ops_[index].node.lock();
      if (!node || !node->backward) continue;
      node->backward = [block = shared_from_this(), index](Backward& pass) {
        if (block->repeat_) block->recompute();
        std::exchange(block->ops_[index].backward, nullptr)(pass);
      };
    }
  }

 private:
  struct RecordedOp {
    std::weak_ptr<GraphNode> node;
    Shape shape;
    std::function<void(Backward&)> backward{};
  };

  void recompute() {
    OpRecorder recorder(/*repeats=*/true);
    std::optional<Autocast> autocast;
    if (autocast_) autocast.emplace(*autocast_);
    std::exchange(repeat_, nullptr)();
    if (!std::ranges::equal(ops_, recorder.nodes, {}, &RecordedOp::shape, &GraphNode::shape)) {
      throw Error(
          "a block ran other ops when it was recomputed. Have it depend on its arguments and its parameters alone, or "
          "leave --recompute out");
    }
    for (std::size_t index = 0; index < ops_.size(); ++index) {
      if (!ops_[index].node.expired()) ops_[index].backward = std::move(recorder.nodes[index]->backward);
    }
  }

  std::function<void()> repeat_;
  std::optional<AutocastPolicy> autocast_;
  std::vector<RecordedOp> ops_;
};

void Recomputation::run_block(const std::function<void()>& run, std::function<void()> repeat) {
  if (OpRecorder::active != nullptr) return run();
  ++blocks_;
  if (latest_) std::exchange(latest_, nullptr)->drop_activations();
  OpRecorder recorder(/*repeats=*/false);
  run();
  if (!recorder.nodes.empty()) latest_ = std::make_shared<Block>(recorder.nodes, std::move(repeat));
}

bool Recomputation::is_repeating() { return OpRecorder::active != nullptr && OpRecorder::active->is_repeating; }

void Recomputation::note(const std::shared_ptr<GraphNode>& node) {
  if (OpRecorder::active != nullptr) OpRecorder::active->nodes.push_back(node);
}

}  // namespace ringfuse
