#include <algorithm>
#include <charconv>
#include <map>

#include <fmt/format.h>

#include <ringfuse/core/error.hpp>
#include <ringfuse/core/io/text.hpp>
#include <ringfuse/core/text/pattern_syntax.hpp>

namespace ringfuse::text {
namespace {

using SetIndices = std::vector<std::size_t>;

void append(SetIndices& to, const SetIndices& more) { to.insert(to.end(), more.begin(), more.end()); }

bool is_ascii_alphanumeric(char32_t code) {
  return (code >= '0' && code <= '9') || (code >= 'a' && code <= 'z') || (code >= 'A' && code <= 'Z');
}

/// What is known about a subexpression, as in Glushkov's construction of an automaton.
struct Subexpression {
  SetIndices first;  ///< The sets that may be tried on its first character.
  SetIndices last;   ///< The sets that may match its last character.
  SetIndices whole_matches;
  bool may_be_empty = true;
  bool is_optional = true;  ///< It may be empty whatever follows, unlike a look-ahead.
};

class PatternParser {
 public:
  explicit PatternParser(std::string_view pattern) : rest_(pattern) {}

  PatternSyntax parse() && {
    if (rest_.size() > max_bytes) refuse(fmt::format("more than {} bytes", max_bytes));
    Subexpression whole = alternatives(0);
    if (!rest_.empty()) refuse("an unbalanced parenthesis");
    if (whole.may_be_empty) refuse("an empty match");
    syntax_.whole_matches = std::move(whole.whole_matches);
    return std::move(syntax_);
  }

 private:
  static constexpr std::size_t max_bytes = 2048;
  static constexpr int max_depth = 32;

  [[noreturn]] static void refuse(std::string_view what) { throw InputError(fmt::format("a pattern with {}", what)); }
  [[noreturn]] void refuse_rest() const { refuse(rest_.empty() ? "an open end" : io::quoted(rest_)); }

  bool take(std::string_view start) {
    if (!rest_.starts_with(start)) return false;
    rest_.remove_prefix(start.size());
    return true;
  }

  bool take_operator(std::string_view start) {
    if (!take(start)) return false;
    syntax_.operators.back() += start;
    return true;
  }

  bool is_next(std::string_view letters) const { return !rest_.empty() && letters.find(rest_[0]) != letters.npos; }

  std::optional<std::uint32_t> number(int base, std::size_t most_digits) {
    std::uint32_t value = 0;
    const std::string_view digits = rest_.substr(0, most_digits);
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value, base);
    if (error != std::errc()) return std::nullopt;
    rest_.remove_prefix(end - rest_.data());
    return value;
  }

  void connect(const SetIndices& before, const SetIndices& after) {
    for (const std::size_t one : before) {
      for (const std::size_t other : after) syntax_.neighbours.emplace_back(one, other);
    }
    if (!ignores_case_) return;
    // Oniguruma lets "ss" match a sharp s, and "fi" a ligature.
    for (const std::string_view pair : {"ss", "st", "ff", "fi", "fl"}) {
      const auto has = [&](const SetIndices& indices, char letter) {
        return std::ranges::any_of(indices, [&](std::size_t set) { return contains(syntax_.sets[set], letter); });
      };
      if (has(before, pair[0]) && has(after, pair[1])) refuse(fmt::format("'{}' in (?i:...)", pair));
    }
  }

  Subexpression alternatives(int depth) {
    if (depth > max_depth) refuse("groups nested so deeply");
    Subexpression any = sequence(depth);
    while (take_operator("|")) {
      const Subexpression next = sequence(depth);
      append(any.first, next.first);
      append(any.last, next.last);
      append(any.whole_matches, next.whole_matches);
      any.may_be_empty = any.may_be_empty || next.may_be_empty;
      any.is_optional = any.is_optional || next.is_optional;
    }
    return any;
  }

  Subexpression sequence(int depth) {
    Subexpression all;
    while (!rest_.empty() && !is_next("|)")) {
      const Subexpression next = repeated(atom(depth));
      connect(all.last, next.first);
      if (all.may_be_empty) append(all.first, next.first);
      if (!next.may_be_empty) all.last.clear();
      append(all.last, next.last);
      if (!next.is_optional) all.whole_matches.clear();
      if (all.is_optional) append(all.whole_matches, next.whole_matches);
      all.may_be_empty = all.may_be_empty && next.may_be_empty;
      all.is_optional = all.is_optional && next.is_optional;
    }
    return all;
  }

  Subexpression repeated(Subexpression once) {
    if (!is_next("?*+{")) return once;
    if (once.may_be_empty) refuse("a repeated group that may be empty");
    std::uint32_t fewest = is_next("+") ? 1 : 0;
    std::optional<std::uint32_t> most = is_next("?") ? std::optional(1U) : std::nullopt;
    if (take("{")) {
      fewest = number(10, 4).value_or(0);
      most = take(",") ? number(10, 4) : fewest;
      if (!take("}") || (most ? *most < std::max(fewest, 1U) : fewest == 0)) refuse("a malformed {m,n}");
    } else {
      rest_.remove_prefix(1);
    }
    if (is_next("?*+{")) refuse("a lazy or possessive quantifier");
    syntax_.operators.back() += fmt::format("{{{},{}}}", fewest, most ? fmt::to_string(*most) : "");
    if (most != 1U) connect(once.last, once.first);
    if (fewest > 1) once.whole_matches.clear();
    once.may_be_empty = once.is_optional = fewest == 0;
    return once;
  }

  Subexpression atom(int depth) {
    if (is_next("(")) return group(depth);
    if (is_next("^$?*+{")) refuse_rest();
    const bool is_bracket = is_next("[");
    CharacterSet set = take(".") ? complement_of({{'\n', '\n'}}) : set_or_character(depth);
    if (ignores_case_) set = with_both_cases(set, is_bracket);
    const std::size_t index = syntax_.sets.size();
    syntax_.sets.push_back(std::move(set));
    syntax_.operators.emplace_back();
    return {{index}, {index}, {index}, false, false};
  }

  Subexpression group(int depth) {
    const bool ignored_case = ignores_case_;
    const bool looks_ahead = take_operator("(?=") || take_operator("(?!");
    if (!looks_ahead) {
      if (take("(?i:")) {
        ignores_case_ = true;
      } else if (!take("(?:") && (rest_.starts_with("(?") || !take("("))) {
        refuse_rest();
      }
      syntax_.operators.back() += "(?:";
    }
    Subexpression inner = alternatives(depth + 1);
    if (!take_operator(")")) refuse("an unbalanced parenthesis");
    ignores_case_ = ignored_case;
    return looks_ahead ? Subexpression{inner.first, {}, {}, true, false} : inner;
  }

  static CharacterSet with_both_cases(const CharacterSet& set, bool is_bracket) {
    if (set.empty() || set.back().last >= 0x80)
      refuse(fmt::format("a {} beyond ASCII in (?i:...)", is_bracket ? "class" : "character"));
    CharacterSet more;
    for (char32_t lower = 'a'; lower <= 'z'; ++lower) {
      const char32_t upper = lower - 'a' + 'A';
      if (!contains(set, lower) && !contains(set, upper)) continue;
      more.insert(more.end(), {{lower, lower}, {upper, upper}});
      if (lower == 's') more.push_back({0x17F, 0x17F});    // The long s.
      if (lower == 'k') more.push_back({0x212A, 0x212A});  // The Kelvin sign.
    }
    return union_of(set, more);
  }

  CharacterSet set_or_character(int depth) {
    if (take("[")) return bracket(depth + 1);
    if (std::optional<CharacterSet> named = named_set()) return *named;
    const char32_t code = character();
    return {{code, code}};
  }

  CharacterSet bracket(int depth) {
    if (depth > max_depth) refuse("classes nested so deeply");
    const bool is_negated = take("^");
    if (is_next(":]")) refuse_rest();
    CharacterSet set;
    while (!take("]")) {
      if (rest_.starts_with("&&")) refuse_rest();
      CharacterSet item = set_or_character(depth);
      if (!rest_.starts_with("-]") && take("-")) {
        if (item.size() != 1 || item[0].first != item[0].last || is_next("[")) refuse("a range that starts at a class");
        item[0].last = character();
        if (item[0].last < item[0].first) refuse("a range that runs backwards");
      }
      set = union_of(std::move(set), item);
    }
    return is_negated ? complement_of(set) : set;
  }

  std::optional<CharacterSet> named_set() {
    if (take("\\s")) return white_space();
    if (take("\\S")) return complement_of(white_space());
    if (take("\\d")) return category("Nd");
    if (take("\\D")) return complement_of(category("Nd"));
    const bool is_negated = take("\\P{");
    if (!is_negated && !take("\\p{")) return std::nullopt;
    const std::string name(rest_.substr(0, rest_.find('}')));
    if (!take(name + "}")) refuse_rest();
    return is_negated ? complement_of(category(name)) : category(name);
  }

  const CharacterSet& category(const std::string& name) {
    if (const auto known = categories_.find(name); known != categories_.end()) return known->second;
    std::optional<CharacterSet> set = general_category(name);
    if (!set) refuse(fmt::format("\\p{{{}}}", io::printable(name)));
    return categories_[name] = std::move(*set);
  }

  char32_t character() {
    constexpr std::string_view letters = "tnvfr";
    for (std::size_t index = 0; index < letters.size(); ++index) {
      if (take(std::string{'\\', letters[index]})) return '\t' + index;
    }
    const auto hexadecimal = [&](std::size_t digits, char32_t largest, std::string_view end) {
      const std::optional<std::uint32_t> code = number(16, digits);
      if (!code || *code > largest || !take(end)) refuse("a malformed \\x or \\u");
      return *code;
    };
    if (take("\\x{")) return hexadecimal(8, last_code_point, "}");
    if (take("\\x")) return hexadecimal(2, 0x7F, "");
    if (take("\\u")) return hexadecimal(4, 0xFFFF, "");
    const std::size_t backslash = is_next("\\") ? 1 : 0;
    const io::Character next = io::first_character(rest_.substr(backslash));
    if (next.length == 0 || (backslash > 0 && is_ascii_alphanumeric(next.code))) refuse_rest();
    rest_.remove_prefix(backslash + next.length);
    return next.code;
  }

  std::string_view rest_;
  bool ignores_case_ = false;
  std::map<std::string, CharacterSet> categories_;
  PatternSyntax syntax_;
};

}  // namespace

PatternSyntax parse_pattern(std::string_view pattern) { return PatternParser(pattern).parse(); }

std::string escape_pattern(std::string_view literal) {
  std::string pattern;
  for (const unsigned char byte : literal) {
    if (byte < 0x80 && !is_ascii_alphanumeric(byte)) pattern += '\\';
    pattern += static_cast<char>(byte);
  }
  return pattern;
}

}  // namespace ringfuse::text
