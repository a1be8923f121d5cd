#include <algorithm>
#include <array>
#include <cstring>
#include <string>

#include <unicode/uchar.h>
#include <unicode/uniset.h>

#include <ringfuse/core/io/text.hpp>
#include <ringfuse/core/text/characters.hpp>

static_assert(U_ICU_VERSION_MAJOR_NUM >= 66, "the tables below start from Unicode 13");

namespace ringfuse::text {
namespace {

struct NewCharacters {
  const char* category;
  const char* ranges;
};

/// What Unicode 14 to 16 added, and the few older characters whose category differs between ICU's versions.
constexpr auto since_unicode_13 = std::to_array<NewCharacters>({
    {"Lu",
     "1C89 2C2F A7C0 A7CB-A7CC A7D0 A7D6 A7D8 A7DA A7DC 10570-1057A 1057C-1058A 1058C-10592 10594-10595 "
     "10D50-10D65"},
    {"Ll",
     "295 1C8A 2C5F A7C1 A7CD A7D1 A7D3 A7D5 A7D7 A7D9 A7DB 10597-105A1 105A3-105B1 105B3-105B9 105BB-105BC "
     "10D70-10D85 1DF00-1DF09 1DF0B-1DF1E 1DF25-1DF2A"},
    {"Lm",
     "8C9 A7F2-A7F4 10780-10785 10787-107B0 107B2-107BA 10D4E 10D6F 16D40-16D42 16D6B-16D6C 1AFF0-1AFF3 "
     "1AFF5-1AFFB 1AFFD-1AFFE 1E030-1E06D 1E4EB"},
    {"Lo",
     "870-887 889-88E 8B5 8C8 C5D CDD 170D 171F 1B4C 9FFD-9FFF 105C0-105F3 10D4A-10D4D 10D4F 10EC2-10EC4 "
     "10F70-10F81 11071-11072 11075 1123F-11240 11380-11389 1138B 1138E 11390-113B5 113B7 113D1 113D3 11740-11746 "
     "11AB0-11ABF 11BC0-11BE0 11F02 11F04-11F10 11F12-11F33 12F90-12FF0 1342F 13441-13446 13460-143FA 16100-1611D "
     "16A70-16ABE 16D43-16D6A 18CFF 1B11F-1B122 1B132 1B155 1DF0A 1E290-1E2AD 1E4D0-1E4EA 1E5D0-1E5ED 1E5F0 "
     "1E7E0-1E7E6 1E7E8-1E7EB 1E7ED-1E7EE 1E7F0-1E7FE 2A6DE-2A6DF 2B735-2B739 2EBF0-2EE5D 31350-323AF"},
    {"Mn",
     "897-89F 8CA-8D2 C3C ECE 180F 1AC1-1ACE 1DFA 10D69-10D6D 10EFC-10EFF 10F82-10F85 11070 11073-11074 110C2 "
     "11241 113BB-113C0 113CE 113D0 113D2 113E1-113E2 11F00-11F01 11F36-11F3A 11F40 11F42 11F5A 13440 13447-13455 "
     "1611E-16129 1612D-1612F 1CF00-1CF2D 1CF30-1CF46 1E08F 1E2AE 1E4EC-1E4EF 1E5EE-1E5EF"},
    {"Mc",
     "CF3 1715 1734 113B8-113BA 113C2 113C5 113C7-113CA 113CC-113CD 113CF 1171E 11F03 11F34-11F35 11F3E-11F3F "
     "11F41 1612A-1612C"},
    {"Nd",
     "10D40-10D49 116D0-116E3 11BF0-11BF9 11F50-11F59 16130-16139 16AC0-16AC9 16D70-16D79 1CCF0-1CCF9 1E4F0-1E4F9 "
     "1E5F1-1E5FA"},
    {"No", "1D2C0-1D2D3"},
    {"Cf", "890-891 13439-1343F"},
    {"Pd", "2E5D 10D6E"},
    {"Ps", "2E55 2E57 2E59 2E5B"},
    {"Pe", "2E56 2E58 2E5A 2E5C"},
    {"Po",
     "61D 1B4E-1B4F 1B7D-1B7F 2E53-2E54 10F86-10F89 113D4-113D5 113D7-113D8 116B9 11B00-11B09 11BE1 11F43-11F4F "
     "12FF1-12FF2 16D6D-16D6F 16FE2 1E5FF"},
    {"Sm", "10D8E-10D8F"},
    {"Sc", "20C0"},
    {"Sk", "888 FBC2"},
    {"So",
     "2427-2429 2FFC-2FFF 31E4-31E5 31EF FD40-FD4F FDCF FDFE-FDFF 1CC00-1CCEF 1CD00-1CEB3 1CF50-1CFC3 1D1E9-1D1EA "
     "1F6DC-1F6DF 1F774-1F776 1F77B-1F77F 1F7D9 1F7F0 1F8B2-1F8BB 1F8C0-1F8C1 1F979 1F9CC 1FA75-1FA77 1FA7B-1FA7C "
     "1FA87-1FA89 1FA8F 1FAA9-1FAAF 1FAB7-1FABF 1FAC3-1FAC6 1FACE-1FACF 1FAD7-1FADC 1FADF-1FAE9 1FAF0-1FAF8 "
     "1FBCB-1FBEF"},
});

struct NewCapitals {
  char32_t first;
  char32_t last;
  char32_t lower_of_first;
};

/// The case pairs of Unicode 14 to 17.
constexpr auto new_capitals = std::to_array<NewCapitals>({{0x1C89, 0x1C89, 0x1C8A},
                                                          {0x2C2F, 0x2C2F, 0x2C5F},
                                                          {0xA7C0, 0xA7C0, 0xA7C1},
                                                          {0xA7CB, 0xA7CB, 0x264},
                                                          {0xA7CC, 0xA7CC, 0xA7CD},
                                                          {0xA7CE, 0xA7CE, 0xA7CF},
                                                          {0xA7D0, 0xA7D0, 0xA7D1},
                                                          {0xA7D2, 0xA7D2, 0xA7D3},
                                                          {0xA7D4, 0xA7D4, 0xA7D5},
                                                          {0xA7D6, 0xA7D6, 0xA7D7},
                                                          {0xA7D8, 0xA7D8, 0xA7D9},
                                                          {0xA7DA, 0xA7DA, 0xA7DB},
                                                          {0xA7DC, 0xA7DC, 0x19B},
                                                          {0x10570, 0x1057A, 0x10597},
                                                          {0x1057C, 0x1058A, 0x105A3},
                                                          {0x1058C, 0x10592, 0x105B3},
                                                          {0x10594, 0x10595, 0x105BB},
                                                          {0x10D50, 0x10D65, 0x10D70},
                                                          {0x16EA0, 0x16EB8, 0x16EBB}});

icu::UnicodeSet with_property(UProperty property, std::int32_t value) {
  UErrorCode status = U_ZERO_ERROR;
  icu::UnicodeSet set;
  set.applyIntPropertyValue(property, value, status);
  return set;
}

const icu::UnicodeSet& unicode_13() {
  static const icu::UnicodeSet set = [] {
    UErrorCode status = U_ZERO_ERROR;
    return icu::UnicodeSet(u"[:Age=13.0:]", status);
  }();
  return set;
}

std::uint32_t category_mask(const char* name) { return u_getPropertyValueEnum(UCHAR_GENERAL_CATEGORY_MASK, name); }

icu::UnicodeSet in_categories(std::uint32_t mask) {
  icu::UnicodeSet set = with_property(UCHAR_GENERAL_CATEGORY_MASK, static_cast<std::int32_t>(mask));
  set.retainAll(unicode_13());
  if ((mask & U_GC_CN_MASK) != 0) set.addAll(icu::UnicodeSet(unicode_13()).complement());
  for (const auto& [category, ranges] : since_unicode_13) {
    const bool is_wanted = (category_mask(category) & mask) != 0;
    for (const std::string& range : io::split(ranges, ' ')) {
      const std::vector<std::string> ends = io::split(range, '-');
      const UChar32 first = std::stoi(ends.front(), nullptr, 16);
      const UChar32 last = std::stoi(ends.back(), nullptr, 16);
      is_wanted ? set.add(first, last) : set.remove(first, last);
    }
  }
  return set;
}

CharacterSet ranges_of(const icu::UnicodeSet& set) {
  CharacterSet ranges(set.getRangeCount());
  for (std::int32_t index = 0; index < set.getRangeCount(); ++index)
    ranges[index] = {static_cast<char32_t>(set.getRangeStart(index)), static_cast<char32_t>(set.getRangeEnd(index))};
  return ranges;
}

}  // namespace

bool contains(const CharacterSet& set, char32_t code) {
  const auto range = std::ranges::lower_bound(set, code, {}, &CodeRange::last);
  return range != set.end() && range->first <= code;
}

CharacterSet union_of(CharacterSet first, const CharacterSet& second) {
  first.insert(first.end(), second.begin(), second.end());
  std::ranges::sort(first, {}, &CodeRange::first);
  CharacterSet merged;
  for (const CodeRange& range : first) {
    if (merged.empty() || range.first > merged.back().last + 1) merged.push_back(range);
    merged.back().last = std::max(merged.back().last, range.last);
  }
  return merged;
}

CharacterSet complement_of(const CharacterSet& set) {
  CharacterSet rest;
  char32_t next = 0;
  for (const CodeRange& range : set) {
    if (range.first > next) rest.push_back({next, range.first - 1});
    next = range.last + 1;
  }
  if (next <= last_code_point) rest.push_back({next, last_code_point});
  return rest;
}

std::optional<CharacterSet> general_category(std::string_view name) {
  const std::uint32_t mask = category_mask(std::string(name).c_str());
  // ICU also takes names such as "punct" and "digit", which mean something else in a pattern.
  if (name.size() > 2 || mask == static_cast<std::uint32_t>(UCHAR_INVALID_CODE)) return std::nullopt;
  return ranges_of(in_categories(mask));
}

const CharacterSet& white_space() {
  static const CharacterSet set = ranges_of(with_property(UCHAR_WHITE_SPACE, 1));
  return set;
}

const CharacterSet& word_characters() {
  static const CharacterSet set =
      ranges_of(in_categories(U_GC_L_MASK | U_GC_M_MASK | U_GC_ND_MASK | U_GC_NL_MASK | U_GC_PC_MASK)
                    .addAll(with_property(UCHAR_ALPHABETIC, 1).retainAll(unicode_13()))
                    .addAll(with_property(UCHAR_JOIN_CONTROL, 1)));
  return set;
}

char32_t lower_case_of(char32_t code) {
  if (code < 0x80) return code >= 'A' && code <= 'Z' ? code - 'A' + 'a' : code;
  const auto* range = std::ranges::lower_bound(new_capitals, code, {}, &NewCapitals::last);
  if (range != new_capitals.end() && range->first <= code) return range->lower_of_first + (code - range->first);
  const auto given = static_cast<UChar32>(code);
  const UChar32 lower = u_tolower(given);
  return lower != given && unicode_13().contains(given) != 0 && unicode_13().contains(lower) != 0 ? lower : code;
}

io::Character last_character(std::string_view text) {
  for (std::size_t length = 1; length <= std::min<std::size_t>(4, text.size()); ++length) {
    if (is_continuation_byte(text[text.size() - length])) continue;
    const io::Character last = io::first_character(text.substr(text.size() - length));
    return last.length == length ? last : io::Character();
  }
  return {};
}

std::size_t valid_utf8_length(std::string_view text) {
  std::size_t valid = 0;
  while (valid < text.size()) {
    std::uint64_t eight = 0;
    if (valid + sizeof eight <= text.size()) {
      std::memcpy(&eight, &text[valid], sizeof eight);
      if ((eight & 0x8080808080808080U) == 0) {
        valid += sizeof eight;
        continue;
      }
    }
    const std::size_t length = io::first_character(text.substr(valid)).length;
    if (length == 0) break;
    valid += length;
  }
  return valid;
}

}  // namespace ringfuse::text
