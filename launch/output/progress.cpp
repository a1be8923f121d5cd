#include <algorithm>
#include <cmath>
#include <utility>

#include <fmt/format.h>

#include <ringfuse/core/io/utf8.hpp>
#include <ringfuse/launch/output/number_format.hpp>
#include <ringfuse/launch/output/progress.hpp>
#include <ringfuse/launch/output/terminal.hpp>

namespace ringfuse::launch {
namespace {

ProgressStyle resolve_style(ProgressStyle style) {
  if (style != ProgressStyle::automatic) return style;
  return terminal_width() ? ProgressStyle::bar : ProgressStyle::plain;
}

}  // namespace

std::string format_duration(double seconds) {
  const std::int64_t whole = std::llround(std::min(seconds, 1e12));
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

std::string format_bar(const ProgressStatus& status, int width) {
  const double done = static_cast<double>(status.step) / static_cast<double>(status.steps);
  const std::string left = fmt::format("epoch {}/{} ", status.epoch, status.epochs);
  const bool shows_flops = !status.flops.empty() && width >= 80 + std::ssize(status.flops);
  const std::string right = fmt::format("{:3.0f}%  loss {:<6.4g}  {:>6} samples/s{}  {:>5} left",
                                        std::floor(100 * done), status.loss, format_rate(status.samples_per_s),
                                        shows_flops ? "  " + status.flops : "", format_duration(status.seconds_left));
  const std::int64_t cells = std::min<std::int64_t>(40, width - 4 - std::ssize(left) - std::ssize(right));
  if (cells < 5) return right.substr(0, std::max(width - 1, 0));
  const std::string filled(static_cast<std::size_t>(done * static_cast<double>(cells)), '#');
  return fmt::format("{}[{:.<{}}] {}", left, filled, cells, right);
}

std::string format_line(const ProgressStatus& status) {
  return fmt::format("step {:>{}}/{}  epoch {}/{}  loss {:.4f}  lr {:.2e}  {} samples/s{}  {} left", status.step,
                     fmt::formatted_size("{}", status.steps), status.steps, status.epoch, status.epochs, status.loss,
                     status.learning_rate, format_rate(status.samples_per_s),
                     status.flops.empty() ? "" : "  " + status.flops, format_duration(status.seconds_left));
}

Progress::Progress(ProgressStyle style, int rank)
    : is_rank_zero_(rank == 0), style_(is_rank_zero_ ? resolve_style(style) : ProgressStyle::none) {}

void Progress::print(std::string_view line) { print_lines(io::printable(line)); }

void Progress::print_lines(std::string_view lines) {
  if (is_rank_zero_) print_line(lines);
  bar_is_last_line_ = false;
}

void Progress::print_info(std::string_view line) {
  if (style_ != ProgressStyle::none) print(line);
}

void Progress::print_above_bar(std::string_view line) {
  if (!std::exchange(bar_is_last_line_, false)) return print_info(line);
  replace_last_line(io::printable(line));
  drawn_ = {};
}

void Progress::warn(std::string_view message) {
  if (is_rank_zero_) print_warning(message);
  bar_is_last_line_ = false;
}

void Progress::show(const ProgressStatus& status, bool logged) {
  if (style_ == ProgressStyle::plain && logged) print_line(format_line(status));
  if (style_ != ProgressStyle::bar) return;
  const auto now = std::chrono::steady_clock::now();
  if (now - drawn_ < std::chrono::milliseconds(100) && status.step < status.steps) return;
  const std::string bar = format_bar(status, terminal_width().value_or(80));
  bar_is_last_line_ ? replace_last_line(bar) : print_line(bar);
  bar_is_last_line_ = true;
  drawn_ = now;
}

void Progress::show_count(std::string_view verb, std::int64_t done, std::int64_t samples, double seconds) {
  const bool is_bar = style_ == ProgressStyle::bar;
  const bool completes_line = done == samples && bar_is_last_line_;
  if (style_ == ProgressStyle::none || (seconds - counted_at_ < (is_bar ? 0.1 : 10) && !completes_line)) return;
  counted_at_ = seconds;
  const double rate = static_cast<double>(done) / seconds;
  const std::string line = fmt::format("{} {} of {} samples  {} samples/s  {} left", verb, done, samples,
                                       format_rate(rate), format_duration(static_cast<double>(samples - done) / rate));
  bar_is_last_line_ ? replace_last_line(line) : print_line(line);
  bar_is_last_line_ = is_bar;
}

}  // namespace ringfuse::launch
