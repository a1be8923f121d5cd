#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include <ringfuse/core/data/rank_group.hpp>
#include <ringfuse/core/io/extent.hpp>

namespace ringfuse::data {

inline constexpr std::int64_t max_unpacked_bytes = std::int64_t{8} << 30;

/// Holds data that cannot be read at random where it lies: packed, parsed, transposed or piped. It is a file without a
/// name in $TMPDIR, so it is gone however the job ends. One rank of a node writes it, and all read it.
class StagingFile {
 public:
  /// Collective. `name` is that of the data, for messages.
  StagingFile(RankGroup& group, std::string name);

  /// If not, appending does nothing.
  bool is_written_here() const { return is_written_here_; }

  void append(std::string_view bytes);

  /// Stops after `most` bytes, and returns how many there were.
  std::int64_t append(const io::Source& source, std::int64_t most);

  /// Instead of appending.
  void write_at(std::int64_t offset, std::string_view bytes);

  struct Contents {
    io::Extent bytes;
    std::string remark;
  };

  /// Collective. The writer's remark, of any length, reaches the readers.
  Contents finish(std::string_view remark = {});

 private:
  void flush();

  RankGroup& group_;
  std::string name_;
  std::shared_ptr<const io::File> file_;
  bool is_written_here_ = false;
  bool is_in_memory_ = false;
  std::string pending_;
  std::int64_t size_ = 0;
};

}  // namespace ringfuse::data
