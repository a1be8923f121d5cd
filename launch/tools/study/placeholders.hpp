#pragma once

#include <string_view>

#include <ringfuse/launch/tools/run/process.hpp>
#include <ringfuse/launch/tools/study/study.hpp>

// The places in a command where a study puts each point's batch or size. A placeholder is a whole word, or what follows
// the = of a word without spaces. So the braces in a script that is given with -c stay as they are.

namespace ringfuse::launch {

inline constexpr std::string_view batch_size_placeholder = "{batch_size}";
inline constexpr std::string_view global_batch_placeholder = "{global_batch}";

bool has_placeholder(const Words& command, std::string_view placeholder);
Words with_placeholders_filled(Words command, const Point& point);

}  // namespace ringfuse::launch
