#pragma once

#include <string>
#include <typeinfo>
#include <vector>

#include <ringfuse/core/io/encoding.hpp>

namespace ringfuse::data {

/// The ranks that open a data set together, so that costly work is done only once. The base class is a single rank.
///
/// All ranks call `broadcast` and `gather` in the same order. A rank may throw at any point instead: the others then
/// throw its error from their next call.
class RankGroup {
 public:
  virtual ~RankGroup() = default;

  virtual int rank() const { return 0; }
  virtual int size() const { return 1; }

  /// The first rank on this node that reads the same files.
  virtual int leader() const { return 0; }

  virtual std::string broadcast(std::string text, int /*root*/) { return text; }

  /// An all-gather, for short strings.
  virtual std::vector<std::string> gather(const std::string& own) { return {own}; }

  /// Rank 0 does the work, and all get the result.
  template <class Work>
  auto from_rank_0(const Work& work) {
    return unwrap<decltype(work())>(broadcast(rank() == 0 ? wrap(work()) : "", 0));
  }

  /// Each leader does the work, and the ranks that it leads get the result.
  template <class Work>
  auto from_leader(const Work& work) {
    return unwrap<decltype(work())>(gather(rank() == leader() ? wrap(work()) : "").at(leader()));
  }

 private:
  template <class Value>
  static std::string wrap(const Value& value) {
    return io::encode(value) + typeid(Value).name();
  }

  template <class Value>
  static Value unwrap(std::string_view bytes) {
    if (bytes.ends_with(typeid(Value).name())) return io::decode<Value>(bytes);
    throw InputError("its data is stored in a different format from that of rank 0. Give all ranks the same files");
  }
};

}  // namespace ringfuse::data
