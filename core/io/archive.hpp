#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include <ringfuse/core/io/file_range.hpp>

namespace ringfuse::io {

/// Walks the files in an archive, seeking over what is not read. All methods throw InputError.
class Archive {
 public:
  enum class Kind : std::uint8_t { tar, zip };

  struct Entry {
    std::string name;
    std::int64_t offset = 0;  ///< Where its stored bytes start in the archive.
    std::int64_t size = 0;    ///< After decompression.
    bool is_link = false;     ///< A link or a sparse file: the bytes at `offset` are not its contents.
  };

  /// Several tar archives may follow each other.
  Archive(FileRange range, Kind kind);
  ~Archive();

  std::optional<Entry> next();

  /// Reads the current entry. Valid until the next call of `next`.
  Source contents();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace ringfuse::io
