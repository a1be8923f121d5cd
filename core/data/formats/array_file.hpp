#pragma once

#include <optional>

#include <ringfuse/core/data/discovery/open_context.hpp>
#include <ringfuse/core/io/archive.hpp>
#include <ringfuse/core/io/array_header.hpp>

namespace ringfuse::data {

/// An IDX or .npy array, plain, gzipped or in a .npz file. Throws InputError.
class ArrayFile {
 public:
  /// Reads only the header, and checks it against the length of the file.
  ArrayFile(const OpenContext& context, const Entry& entry);

  const io::ArrayHeader& header() const { return header_; }
  const std::string& name() const { return file_.name; }
  bool is_idx() const { return is_idx_; }

  /// Collective; call it once. Returns the values with `axis` outermost. The other axes keep their order.
  io::FileRange slices(RankGroup& group, std::size_t axis);

 private:
  void find_member(const std::string& member);
  io::FileRange unpack(RankGroup& group);
  [[noreturn]] void reject_size(std::string_view found, bool is_too_short) const;

  io::FileRange file_;
  std::optional<io::Archive> archive_;
  io::Source compressed_values_;  ///< Empty if the values can be read in place.
  io::Source unchecked_;          ///< An uncompressed .npz member whose CRC is still to be checked.
  io::ArrayHeader header_;
  bool is_idx_ = false;
};

}  // namespace ringfuse::data
