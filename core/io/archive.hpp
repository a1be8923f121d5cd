#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include <ringfuse/core/io/extent.hpp>

namespace ringfuse::io {

/// Walks the files in an archive, seeking over what is not read. All methods throw InputError.
class Archive {
 public:
  enum class Kind : std::uint8_t { tar, zip };

  struct Entry {
    std::string name;
    std::int64_t offset = 0;  ///< Of its bytes in the archive, packed or not.
    std::int64_t size = 0;    ///< Unpacked.
    bool is_link = false;     ///< Or sparse: the bytes at `offset` are not its contents.
  };

  /// Several tar archives may follow each other.
  Archive(Extent extent, Kind kind);
  ~Archive();

  std::optional<Entry> next();

  /// Of the current entry, and valid as long as that.
  Source contents();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace ringfuse::io
