#pragma once

#include <atomic>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <ringfuse/comm/negotiation/messages.hpp>
#include <ringfuse/comm/profile/timeline.hpp>
#include <ringfuse/core/device.hpp>
#include <ringfuse/core/tensor.hpp>

namespace ringfuse::comm {

/// A named collective on this rank. From its submission until it has ended, only the engine touches it.
struct Operation {
  Name name;
  Signature signature;
  std::string argument_error;  ///< Empty if this rank's arguments are valid.

  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;  ///< The engine allocates those whose shape depends on other ranks.
  std::vector<std::int64_t> sent_rows;
  std::vector<std::int64_t> received_rows;

  std::optional<Timeline::Timestamp> submitted;  ///< Set only while the timeline is on.

  // Only for GPU tensors.
  std::unique_ptr<Event> ready;     ///< Completes when the inputs are written.
  std::shared_ptr<Event> finished;  ///< Completes when the outputs are written.

  std::exception_ptr error;
  std::atomic<bool> has_ended = false;
};

using Operations = std::vector<std::shared_ptr<Operation>>;

}  // namespace ringfuse::comm
