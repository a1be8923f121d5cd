#include <algorithm>
#include <set>
#include <string>

#include <ringfuse/core/data/formats/table_cells.hpp>
#include <ringfuse/core/io/text.hpp>

namespace ringfuse::data {
namespace {

/// Matches usual symbols and their products, as in "kg/m^3" or "[m s-1]".
bool is_unit(std::string_view cell) {
  constexpr std::string_view symbols =
      " m km cm mm um µm nm in ft mi l L ml mL gal g kg mg ug µg t lb s ms us µs ns sec min h hr d day days yr year "
      "years K C F °C °F degC degF ° deg rad Pa hPa kPa MPa GPa bar mbar psi atm mmHg N kN J kJ MJ W kW MW Wh kWh V mV "
      "kV A mA Hz kHz MHz rpm mol mmol ppm ppb dL dB cP mph mpg % USD EUR GBP $ € £ n count ";
  constexpr std::string_view between = " /*^()[]-0123456789";
  bool has_symbol = false;
  for (auto at = cell.find_first_not_of(between); at < cell.size(); at = cell.find_first_not_of(between, at)) {
    const std::string_view symbol = cell.substr(at, cell.find_first_of(between, at) - at);
    if (symbols.find(" " + std::string(symbol) + " ") == std::string_view::npos) return false;
    has_symbol = true;
    at += symbol.size();
  }
  return has_symbol && std::ranges::none_of(cell.substr(0, cell.find_first_not_of(between)),
                                            [](char letter) { return letter >= '0' && letter <= '9'; });
}

}  // namespace

std::optional<double> value_of_cell(std::string_view cell, char decimal_mark) {
  std::optional<double> number = io::to_number(cell, decimal_mark == 0 ? '.' : decimal_mark);
  if (!number && decimal_mark == 0) number = io::to_number(cell, ',');
  if (number) return number;
  if (io::is_among(cell, {"True", "TRUE", "true"})) return 1;
  if (io::is_among(cell, {"False", "FALSE", "false"})) return 0;
  return std::nullopt;
}

bool is_missing_target(std::string_view cell) {
  return io::means_missing(cell) || io::is_among(cell, {"-nan", "-NaN", "-NAN"});
}

bool replaces_number(std::string_view cell) {
  if (is_missing_target(cell) || cell.find_first_not_of(".-?*") == std::string_view::npos) return true;
  if (cell.starts_with('<') || cell.starts_with('>')) return value_of_cell(io::trimmed(cell.substr(1))).has_value();
  return io::is_among(io::lower_case(cell.substr(0, 16)),
                      {"n.d.", "nd", "n/d", "n.a.", "unknown", "missing", "not available", "not measured", "no data",
                       "err", "inf", "-inf", "#value!", "#div/0!", "#ref!", "#num!", "\\n", "–", "—"});
}

bool is_word(std::string_view cell) { return !value_of_cell(cell) && !io::means_missing(cell); }
bool could_be_name(std::string_view cell) { return is_word(cell) && !replaces_number(cell); }

bool is_name_of_label(std::string_view name) {
  return io::is_among(io::lower_case(name.substr(0, 16)), {"label", "labels", "class", "target", "category", "class_id",
                                                           "label_id", "category_id", "digit", "species"});
}

bool are_units(const std::vector<std::string_view>& cells) {
  std::set<std::string_view> units;
  for (const std::string_view cell : cells) {
    if (io::is_among(cell, {"", "-", "[-]", "(-)"})) continue;
    if (replaces_number(cell) || !is_unit(cell)) return false;
    units.insert(cell);
  }
  return units.size() > 1 || (units.size() == 1 && units.begin()->size() > 2 && !units.begin()->starts_with('('));
}

}  // namespace ringfuse::data
