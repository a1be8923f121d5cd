#pragma once

#include <map>
#include <unordered_map>
#include <vector>

#include <ringfuse/comm/negotiation/messages.hpp>
#include <ringfuse/comm/tree.hpp>

namespace ringfuse::comm {

/// Counts the submissions of a rank's subtree, and compares them.
class SubmissionTable {
 public:
  SubmissionTable(Tree tree, RankNames names);

  /// `members` are in rising order.
  void add_set(int set, std::vector<int> members);
  void remove_set(int set) { sets_.erase(set); }
  bool has_other_sets() const { return sets_.size() > 1; }
  bool is_member(int set, int rank) const;

  /// Both add to `complete` what all members in the subtree have now submitted, but for those that have joined.
  void add(Submission submission, std::vector<Submission>& complete);
  void add(const Joined& joined, std::vector<Submission>& complete);

  /// In the order of their arrival.
  const std::vector<Joined>& joined() const { return joined_; }

  /// At the root: puts a complete submission after the buckets of the members that have joined, or refuses it if it
  /// cannot do without them.
  void allow_for_joined(Submission& submission) const;

  void clear();

 private:
  struct Set {
    std::vector<int> members;  ///< Empty for all ranks.
    int in_subtree = 0;
    int joined = 0;
  };

  bool is_complete(const Submission& submission) const;
  void merge(Submission& into, Submission other) const;

  Tree tree_;
  RankNames names_;
  std::map<int, Set> sets_;
  std::unordered_map<Name, Submission, NameHash> partial_;
  std::vector<Joined> joined_;
};

/// As in "'fc.weight'" or "'fc.weight' of process set 2".
std::string describe(const Name& name);

}  // namespace ringfuse::comm
