#include <array>
#include <string_view>
#include <utility>

#include <nlohmann/json.hpp>

#include <ringfuse/core/io/file_range.hpp>
#include <ringfuse/core/io/folder.hpp>
#include <ringfuse/core/io/text.hpp>
#include <ringfuse/launch/tools/report/run_logs.hpp>

namespace ringfuse::launch {
namespace {

constexpr std::array<std::pair<std::string_view, double LoggedStep::*>, 11> logged_fields{
    {{"step", &LoggedStep::step},
     {"epoch", &LoggedStep::epoch},
     {"loss", &LoggedStep::loss},
     {"lr", &LoggedStep::learning_rate},
     {"grad_norm", &LoggedStep::gradient_norm},
     {"loss_scale", &LoggedStep::loss_scale},
     {"skipped", &LoggedStep::skipped},
     {"samples_per_s", &LoggedStep::samples_per_s},
     {"tokens_per_s", &LoggedStep::tokens_per_s},
     {"seconds", &LoggedStep::seconds},
     {"accuracy", &LoggedStep::accuracy}}};

/// Takes the parser's events, since building a tree for each of a million lines is slow.
class LogLineReader final : public nlohmann::json::json_sax_t {
 public:
  bool null() override { return take(NAN); }
  bool boolean(bool value) override { return take(value ? 1 : 0); }
  bool number_integer(number_integer_t value) override { return take(static_cast<double>(value)); }
  bool number_unsigned(number_unsigned_t value) override { return take(static_cast<double>(value)); }
  bool number_float(number_float_t value, const string_t& /*text*/) override { return take(value); }
  bool string(string_t& /*value*/) override { return take(NAN); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return ++depth_ <= max_depth; }
  bool start_array(std::size_t /*size*/) override { return ++depth_ <= max_depth; }
  bool end_object() override { return --depth_ >= 0; }
  bool end_array() override { return --depth_ >= 0; }

  bool key(string_t& name) override {
    if (depth_ == 1) is_in_rmse_ = name == "rmse";
    field_ = nullptr;
    if (depth_ == 2 && is_in_rmse_) field_ = &line.rmse.emplace_back(name, NAN).second;
    if (depth_ != 1) return true;
    for (const auto& [known, member] : logged_fields) {
      if (known == name) field_ = &(line.*member);
    }
    return true;
  }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    return false;
  }

  LoggedStep line;

 private:
  static constexpr int max_depth = 16;

  bool take(double value) {
    if (field_ != nullptr && depth_ == (is_in_rmse_ ? 2 : 1)) *field_ = value;
    return true;
  }

  int depth_ = 0;
  bool is_in_rmse_ = false;
  double* field_ = nullptr;
};

/// Returns false if the line is damaged.
bool add_log_line(StoredLog& log, std::string_view text) {
  if (io::trimmed(text).empty()) return true;
  LogLineReader reader;
  if (!nlohmann::json::sax_parse(text, &reader)) return false;
  const double step = reader.line.step;
  if (!(step >= 0 && step < 1e15)) return false;
  while (!log.lines.empty() && log.lines.back().step >= step) log.lines.pop_back();
  log.lines.push_back(std::move(reader.line));
  return true;
}

}  // namespace

StoredLog read_stored_log(const std::filesystem::path& path) {
  StoredLog log;
  if (!io::path_exists(path)) return log;
  const io::Source source = io::open_file_range(path).source();
  std::string line;
  for (std::string piece; !(piece = io::read_up_to(source, 1U << 20U)).empty();) {
    std::string_view rest = piece;
    for (std::size_t end = 0; (end = rest.find('\n')) != std::string_view::npos; rest.remove_prefix(end + 1)) {
      if (!add_log_line(log, line.append(rest.substr(0, end)))) ++log.damaged_lines;
      line.clear();
    }
    line += rest;
  }
  add_log_line(log, line);
  return log;
}

}  // namespace ringfuse::launch
