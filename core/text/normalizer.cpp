#include <algorithm>
#include <array>
#include <tuple>

#include <unicode/bytestream.h>
#include <unicode/normalizer2.h>
#include <unicode/uniset.h>

#include <ringfuse/core/error.hpp>
#include <ringfuse/core/text/characters.hpp>
#include <ringfuse/core/text/normalizer.hpp>

namespace ringfuse::text {
namespace {

/// A normal form as ICU has it, and as Unicode 9 had it. Later versions only add characters.
struct NormalForm {
  explicit NormalForm(const icu::Normalizer2* (*instance)(UErrorCode&))
      : current(checked(instance)), old(current, unicode_9()) {}

  static const icu::Normalizer2& checked(const icu::Normalizer2* (*instance)(UErrorCode&)) {
    UErrorCode status = U_ZERO_ERROR;
    const icu::Normalizer2* form = instance(status);
    if (form == nullptr) throw Error("ICU's data is missing. Install that library again");
    return *form;
  }

  static const icu::UnicodeSet& unicode_9() {
    static UErrorCode status = U_ZERO_ERROR;
    static icu::UnicodeSet set(u"[:Age=9.0:]", status);
    static const icu::UnicodeSet* frozen = set.freeze();
    return *frozen;
  }

  bool starts_afresh(char32_t code) const { return old.hasBoundaryBefore(static_cast<UChar32>(code)) != 0; }

  const icu::Normalizer2& current;
  icu::FilteredNormalizer2 old;
};

const NormalForm& form_of(Normalization step) {
  static const std::array<NormalForm, 4> forms{
      NormalForm(icu::Normalizer2::getNFCInstance), NormalForm(icu::Normalizer2::getNFDInstance),
      NormalForm(icu::Normalizer2::getNFKCInstance), NormalForm(icu::Normalizer2::getNFKDInstance)};
  return forms.at(static_cast<std::size_t>(step));
}

icu::StringPiece piece_of(std::string_view text) { return {text.data(), static_cast<std::int32_t>(text.size())}; }

void append_character(std::string& text, char32_t code) {
  std::array<char, 4> bytes{};
  std::size_t length = 0;
  U8_APPEND_UNSAFE(bytes, length, code);
  text.append(bytes.data(), length);
}

void append_normal_form(std::string& result, const NormalForm& form, std::string_view text) {
  UErrorCode status = U_ZERO_ERROR;
  icu::StringByteSink<std::string> sink(&result);
  form.old.normalizeUTF8(0, piece_of(text), sink, nullptr, status);
  if (U_FAILURE(status) != 0) throw Error(std::string("cannot normalise a text: ") + u_errorName(status));
}

/// Decomposes the text, and puts its combining marks in order. ICU sorts by insertion, which is quadratic in a long
/// run.
std::string with_marks_sorted(Normalization step, std::string_view text) {
  const bool is_canonical = step == Normalization::nfc || step == Normalization::nfd;
  const NormalForm& decomposition = form_of(is_canonical ? Normalization::nfd : Normalization::nfkd);
  std::string decomposed;
  for (std::size_t length = 0; !text.empty(); text.remove_prefix(length)) {
    length = io::first_character(text).length;
    append_normal_form(decomposed, decomposition, text.substr(0, length));
  }
  // A mark never passes a character of class 0, so the key counts those.
  std::vector<std::tuple<std::uint64_t, std::uint32_t, char32_t>> sorted;
  std::uint64_t starters = 0;
  for (std::string_view rest = decomposed; !rest.empty();) {
    const io::Character next = io::first_character(rest);
    const std::uint8_t order = decomposition.old.getCombiningClass(static_cast<UChar32>(next.code));
    starters += order == 0 ? 1 : 0;
    sorted.emplace_back(starters << 8U | order, sorted.size(), next.code);
    rest.remove_prefix(next.length);
  }
  std::ranges::sort(sorted);
  std::string result;
  for (const auto& [key, place, code] : sorted) append_character(result, code);
  return result;
}

std::string in_lower_case(std::string_view text) {
  std::string lower;
  lower.reserve(text.size());
  while (!text.empty()) {
    const io::Character next = io::first_character(text);
    append_character(lower, lower_case_of(next.code));
    if (next.code == U'\u0130') append_character(lower, U'\u0307');  // The dotted I keeps its dot.
    text.remove_prefix(next.length);
  }
  return lower;
}

/// Works in blocks, since most of them are normal already, which is much faster to check.
std::string in_normal_form(Normalization step, std::string_view text) {
  constexpr std::size_t block_bytes = 256;
  const NormalForm& form = form_of(step);
  std::string result;
  result.reserve(text.size());
  while (!text.empty()) {
    std::size_t end = std::min(block_bytes, text.size());
    while (end < text.size() &&
           (is_continuation_byte(text[end]) || !form.starts_afresh(io::first_character(text.substr(end)).code)))
      ++end;
    const std::string_view block = text.substr(0, end);
    UErrorCode status = U_ZERO_ERROR;
    if (end > 2 * block_bytes) {
      append_normal_form(result, form, with_marks_sorted(step, block));
    } else if (form.current.isNormalizedUTF8(piece_of(block), status) != 0) {
      result += block;
    } else {
      append_normal_form(result, form, block);
    }
    text.remove_prefix(end);
  }
  return result;
}

std::string apply_step(Normalization step, std::string_view text) {
  return step == Normalization::lowercase ? in_lower_case(text) : in_normal_form(step, text);
}

}  // namespace

std::string_view Normalizer::normalize(std::string_view text, std::string& buffer) const {
  for (const Normalization step : steps_) text = buffer = apply_step(step, text);
  return text;
}

std::optional<std::string> Normalizer::normalize_alone(std::string_view character) const {
  std::string text(character);
  for (const Normalization step : steps_) {
    if (step != Normalization::lowercase && !form_of(step).starts_afresh(io::first_character(text).code))
      return std::nullopt;
    text = apply_step(step, text);
  }
  return text;
}

}  // namespace ringfuse::text
