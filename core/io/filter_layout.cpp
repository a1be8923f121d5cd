#include <algorithm>
#include <vector>

#include <ringfuse/core/io/filter_layout.hpp>

namespace ringfuse::io {

void transpose_filters(std::span<float> filters, const Shape& in_files, bool to_files) {
  const std::int64_t pixels = element_count({in_files.begin() + 2, in_files.end()});
  const std::int64_t rows = to_files ? pixels : in_files[1];
  const std::int64_t columns = to_files ? in_files[1] : pixels;
  std::vector<float> before(rows * columns);  // One filter at a time stays in cache.
  for (; !filters.empty(); filters = filters.subspan(before.size())) {
    std::copy_n(filters.begin(), before.size(), before.begin());
    for (std::int64_t row = 0; row < rows; ++row) {
      for (std::int64_t column = 0; column < columns; ++column)
        filters[column * rows + row] = before[row * columns + column];
    }
  }
}

Range whole_filters(Range elements, const Shape& in_files) {
  const std::int64_t filter = element_count({in_files.begin() + 1, in_files.end()});
  const std::int64_t begin = elements.begin / filter * filter;
  return {begin, round_up(elements.end(), filter) - begin};
}

}  // namespace ringfuse::io
