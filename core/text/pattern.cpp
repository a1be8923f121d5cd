#include <algorithm>
#include <array>
#include <limits>
#include <map>
#include <new>
#include <set>

#include <fmt/format.h>
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <ringfuse/core/error.hpp>
#include <ringfuse/core/text/pattern.hpp>
#include <ringfuse/core/text/pattern_syntax.hpp>

namespace ringfuse::text {
namespace {

using ClassSet = std::bitset<256>;

template <class Object>
using Pcre2Pointer = std::unique_ptr<Object, void (*)(Object*)>;

/// Fills in the class of each code point, and returns the classes of each set.
std::vector<ClassSet> find_classes(const std::vector<CharacterSet>& sets, std::vector<std::uint8_t>& classes) {
  std::set<char32_t> ends{last_code_point + 1};
  for (const CharacterSet& set : sets) {
    for (const CodeRange& range : set) ends.insert({range.first, range.last + 1});
  }
  ends.erase(0);
  std::map<std::vector<bool>, std::size_t> numbers;
  std::vector<ClassSet> members(sets.size());
  for (const char32_t end : ends) {
    std::vector<bool> is_in(sets.size());
    for (std::size_t set = 0; set < sets.size(); ++set) is_in[set] = contains(sets[set], end - 1);
    const std::size_t number = numbers.try_emplace(is_in, numbers.size()).first->second;
    if (number >= ClassSet().size()) throw InputError("a pattern that tells more than 256 kinds of characters apart");
    for (std::size_t set = 0; set < sets.size(); ++set) members[set][number] = is_in[set];
    classes.resize(end, static_cast<std::uint8_t>(number));
  }
  return members;
}

std::string bracket_of(const ClassSet& members) {
  std::string listed;
  for (std::size_t number = 0; number < members.size(); ++number) {
    if (members[number]) listed += fmt::format("\\x{:02X}", number);
  }
  return listed.empty() ? "[^\\x00-\\xFF]" : "[" + listed + "]";
}

std::string pcre2_message(int code) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(code, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

}  // namespace

struct Pattern::Compiled {
  Pcre2Pointer<pcre2_code> code{nullptr, pcre2_code_free};
  bool has_jit = false;  ///< Some systems forbid executable memory.
};

Pattern::Pattern(std::string_view pattern) : may_follow_(ClassSet().size()) {
  const PatternSyntax syntax = parse_pattern(pattern);
  classes_.reserve(last_code_point + 1);
  const std::vector<ClassSet> members = find_classes(syntax.sets, classes_);
  for (const std::size_t set : syntax.whole_matches) always_matches_ |= members[set];
  for (const auto& [before, after] : syntax.neighbours) {
    for (std::size_t number = 0; number < may_follow_.size(); ++number) {
      if (members[before][number]) may_follow_[number] |= members[after];
    }
  }

  std::string translated = syntax.operators[0];
  for (std::size_t set = 0; set < members.size(); ++set)
    translated += bracket_of(members[set]) + syntax.operators[set + 1];
  auto compiled = std::make_shared<Compiled>();
  int error = 0;
  PCRE2_SIZE offset = 0;
  compiled->code.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(translated.data()), translated.size(),
                                     PCRE2_NO_START_OPTIMIZE, &error, &offset, nullptr));
  if (!compiled->code) throw InputError(fmt::format("a pattern that PCRE2 refuses ({})", pcre2_message(error)));
  compiled->has_jit = pcre2_jit_compile(compiled->code.get(), PCRE2_JIT_COMPLETE) == 0;
  compiled_ = std::move(compiled);
}

struct Splitter::Matcher {
  Pcre2Pointer<pcre2_match_data> match{pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
  Pcre2Pointer<pcre2_match_context> context{pcre2_match_context_create(nullptr), pcre2_match_context_free};
  Pcre2Pointer<pcre2_jit_stack> stack{nullptr, pcre2_jit_stack_free};

  /// Only a repeated group needs more than the default stack, so this waits until one does.
  bool enlarge_stack() {
    if (stack) return false;
    stack.reset(pcre2_jit_stack_create(1 << 20, 1 << 30, nullptr));
    pcre2_jit_stack_assign(context.get(), nullptr, stack.get());
    return stack != nullptr;
  }
};

Splitter::Splitter(const Pattern& pattern) : pattern_(&pattern), matcher_(std::make_shared<Matcher>()) {
  if (!matcher_->match || !matcher_->context) throw std::bad_alloc();
  // The default would end the search in a long run of spaces.
  pcre2_set_match_limit(matcher_->context.get(), std::numeric_limits<std::int32_t>::max());
}

std::size_t Splitter::classify(std::string_view text) {
  if (offsets_.size() <= text.size()) {
    classes_.resize(text.size() + 1);
    offsets_.resize(text.size() + 1);
  }
  const auto* bytes = reinterpret_cast<const unsigned char*>(text.data());
  const std::uint8_t* table = pattern_->classes_.data();
  std::uint8_t* classes = classes_.data();
  std::uint32_t* offsets = offsets_.data();
  std::size_t count = 0;
  for (std::uint32_t at = 0; at < text.size(); ++count) {
    offsets[count] = at;
    char32_t code = bytes[at++];
    if (code >= 0x80) {
      const unsigned more = code >= 0xF0 ? 3 : code >= 0xE0 ? 2 : 1;
      code &= 0x3FU >> more;
      for (unsigned byte = 0; byte < more; ++byte) code = code << 6U | (bytes[at++] & 0x3FU);
    }
    classes[count] = table[code];
  }
  offsets[count] = text.size();
  return count;
}

void Splitter::split(std::string_view text, bool keeps_gaps, std::vector<std::string_view>& words) {
  const std::size_t count = classify(text);
  const auto add = [&](std::size_t first, std::size_t end) {
    words.emplace_back(text.data() + offsets_[first], offsets_[end] - offsets_[first]);
  };
  const pcre2_code* code = pattern_->compiled_->code.get();
  const auto search = pattern_->compiled_->has_jit ? pcre2_jit_match : pcre2_match;
  const PCRE2_SIZE* found = pcre2_get_ovector_pointer(matcher_->match.get());
  std::size_t done = 0;
  while (done < count) {
    const int result = search(code, classes_.data(), count, done, 0, matcher_->match.get(), matcher_->context.get());
    if (result == PCRE2_ERROR_NOMATCH) break;
    if (result == PCRE2_ERROR_JIT_STACKLIMIT && matcher_->enlarge_stack()) continue;
    if (result < 0) {
      throw InputError(fmt::format("the tokenizer's pattern fails on this text ({}). Break up its longest words",
                                   pcre2_message(result)));
    }
    if (keeps_gaps && found[0] > done) add(done, found[0]);
    add(found[0], found[1]);
    done = found[1];
  }
  if (keeps_gaps && done < count) add(done, count);
}

}  // namespace ringfuse::text
