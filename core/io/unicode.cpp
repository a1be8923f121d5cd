#include <unicode/normalizer2.h>
#include <unicode/uchar.h>

#include <ringfuse/core/error.hpp>
#include <ringfuse/core/io/unicode.hpp>

namespace ringfuse::io {
namespace {

std::string normalized(std::string_view text, bool folds) {
  const auto given = icu::UnicodeString::fromUTF8({text.data(), static_cast<std::int32_t>(text.size())});
  if (given.indexOf(u'\uFFFD') >= 0) return std::string(text);
  icu::UnicodeString visible;
  for (std::int32_t at = 0; at < given.length(); at = given.moveIndex32(at, 1)) {
    const UChar32 letter = given.char32At(at);
    if (u_isUWhiteSpace(letter) != 0) {
      if (!folds && visible.endsWith(u" ", 1) == 0) visible.append(u' ');
    } else if (letter != u'\u200B' && letter != u'\uFEFF' && letter != u'\u00AD') {
      visible.append(letter);
    }
  }
  if (folds) visible.foldCase();
  UErrorCode status = U_ZERO_ERROR;
  const icu::Normalizer2* nfc = icu::Normalizer2::getNFCInstance(status);
  if (nfc == nullptr) throw Error("ICU's data is missing. Install that library again");
  std::string result;
  return nfc->normalize(visible.trim(), status).toUTF8String(result);
}

}  // namespace

std::string canonical(std::string_view text) { return normalized(text, /*folds=*/false); }
std::string folded(std::string_view text) { return normalized(text, /*folds=*/true); }

}  // namespace ringfuse::io
