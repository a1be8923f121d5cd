#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include <ringfuse/core/data/rank_group.hpp>
#include <ringfuse/core/io/file_range.hpp>

namespace ringfuse::data {

inline constexpr std::int64_t max_unpacked_bytes = std::int64_t{8} << 30;

/// A temporary copy of data that has no random access in its own form: compressed, text, transposed or piped. The file
/// is in $TMPDIR and unlinked, so it disappears however the job ends. One rank of a node writes it, and all read it.
class StagingFile {
 public:
  /// Collective. `name` is that of the data, for messages.
  StagingFile(RankGroup& group, std::string name);

  /// Whether this rank writes the file. On other ranks, appending does nothing.
  bool is_written_here() const { return is_written_here_; }

  /// How many bytes its disk has free.
  std::int64_t room() const;

  void append(std::string_view bytes);

  /// Stops after `max_bytes` bytes, and returns how many there were.
  std::int64_t append(const io::Source& source, std::int64_t max_bytes);

  /// Use either this or `append` on one file.
  void write_at(std::int64_t offset, std::string_view bytes);

  struct Contents {
    io::FileRange bytes;
    std::string metadata;
  };

  /// Collective. The writer's `metadata`, of any length, reaches all readers.
  Contents finish(std::string_view metadata = {});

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
