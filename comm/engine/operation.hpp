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
  std::string defect;  ///< What is wrong with this rank's arguments, if anything.

  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;  ///< The engine makes those whose shape depends on other ranks.
  std::vector<std::int64_t> sent_rows;
  std::vector<std::int64_t> received_rows;

  std::optional<Timeline::Moment> submitted;  ///< While a timeline is on.

  // On a GPU.
  std::unique_ptr<Event> ready;     ///< Behind the work that writes the inputs.
  std::shared_ptr<Event> finished;  ///< Behind the work that writes the outputs.

  std::exception_ptr error;
  std::atomic<bool> has_ended = false;
};

using Operations = std::vector<std::shared_ptr<Operation>>;

}  // namespace ringfuse::comm
