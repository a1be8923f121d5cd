#pragma once

#include <string>
#include <typeinfo>
#include <vector>

#include <ringfuse/core/io/encoding.hpp>

namespace ringfuse::data {

/// The ranks that open one data set, so that what is costly is done once for all. By itself it is a single rank.
///
/// All call `broadcast` and `gather` in one order. A rank may throw at any point instead: the others then throw its
/// error from their next call.
class RankGroup {
 public:
  virtual ~RankGroup() = default;

  virtual int rank() const { return 0; }
  virtual int size() const { return 1; }

  /// The first rank on this node that reads the same files.
  virtual int leader() const { return 0; }

  virtual std::string broadcast(std::string text, int /*root*/) { return text; }

  /// For short texts.
  virtual std::vector<std::string> gather(const std::string& own) { return {own}; }

  /// Rank 0 does the work, and all get the result.
  template <class Work>
  auto from_first(const Work& work) {
    return unwrap<decltype(work())>(broadcast(rank() == 0 ? wrap(work()) : "", 0));
  }

  /// Each leader does the work, and its followers get the result.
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
    throw InputError("its data is stored in another way than that of rank 0. Give all ranks the same files");
  }
};

}  // namespace ringfuse::data
