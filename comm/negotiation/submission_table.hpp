#pragma once

#include <map>
#include <unordered_map>
#include <vector>

#include <ringfuse/comm/negotiation/messages.hpp>
#include <ringfuse/comm/tree.hpp>

namespace ringfuse::comm {

/// Counts the submissions from a rank's subtree, and compares their signatures.
class SubmissionTable {
 public:
  SubmissionTable(Tree tree, RankNames names);

  /// `members` are in ascending order.
  void add_set(int set, std::vector<int> members);
  void remove_set(int set) { sets_.erase(set); }
  bool has_other_sets() const { return sets_.size() > 1; }
  bool is_member(int set, int rank) const;

  /// Both append to `complete` the names that every member in the subtree has now submitted, except members that
  /// joined.
  void add(Submission submission, std::vector<Submission>& complete);
  void add(const Joined& joined, std::vector<Submission>& complete);

  /// In the order of their arrival.
  const std::vector<Joined>& joined() const { return joined_; }

  /// Called at the root. Orders a complete submission after the buckets of the members that have joined, or sets its
  /// error if the collective cannot run without them.
  void account_for_joined(Submission& submission) const;

  void clear();

 private:
  struct Set {
    std::vector<int> members;  ///< Empty for the set of all ranks.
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
