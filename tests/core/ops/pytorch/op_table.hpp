#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>

#include <ringfuse/core/autograd.hpp>

namespace ringfuse::testing {

using Inputs = std::vector<Variable>;
using Arguments = nlohmann::json;

/// The ops that `Case.apply` can name. An input of None is an absent variable.
using OpTable = std::map<std::string, std::function<Variable(const Inputs&, const Arguments&)>>;

OpTable general_ops();
OpTable layer_ops();
OpTable window_ops();

}  // namespace ringfuse::testing
