#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include <ringfuse/comm/negotiation/submission_table.hpp>

namespace ringfuse::comm {

std::string describe(const Name& name) {
  return name.set == 0 ? fmt::format("'{}'", name.text) : fmt::format("'{}' of process set {}", name.text, name.set);
}

SubmissionTable::SubmissionTable(Tree tree, RankNames names) : tree_(tree), names_(std::move(names)) {
  sets_[0].in_subtree = tree.subtree_size();
}

void SubmissionTable::add_set(int set, std::vector<int> members) {
  Set& added = sets_[set];
  added.members = std::move(members);
  for (const int rank : added.members) added.in_subtree += tree_.has_in_subtree(rank) ? 1 : 0;
}

bool SubmissionTable::is_member(int set, int rank) const {
  const auto found = sets_.find(set);
  return found != sets_.end() && (set == 0 || std::ranges::binary_search(found->second.members, rank));
}

bool SubmissionTable::is_complete(const Submission& submission) const {
  const Set& set = sets_.at(submission.name.set);
  return submission.count + set.joined == set.in_subtree;
}

void SubmissionTable::add(Submission submission, std::vector<Submission>& complete) {
  if (is_complete(submission)) return complete.push_back(std::move(submission));
  const auto [entry, is_new] = partial_.try_emplace(submission.name);
  if (is_new) {
    entry->second = std::move(submission);
    return;
  }
  merge(entry->second, std::move(submission));
  if (is_complete(entry->second)) complete.push_back(std::move(partial_.extract(entry).mapped()));
}

void SubmissionTable::add(const Joined& joined, std::vector<Submission>& complete) {
  joined_.push_back(joined);
  for (auto& [id, set] : sets_) set.joined += is_member(id, joined.rank) ? 1 : 0;
  for (auto entry = partial_.begin(); entry != partial_.end();) {
    const auto current = entry++;
    if (is_complete(current->second)) complete.push_back(std::move(partial_.extract(current).mapped()));
  }
}

void SubmissionTable::merge(Submission& into, Submission other) const {
  if (other.rank < into.rank) std::swap(into, other);
  into.count += other.count;
  into.buckets_before = std::max(into.buckets_before, other.buckets_before);
  if (into.error.empty()) into.error = std::move(other.error);
  if (!into.error.empty()) return;
  if (const std::optional<Difference> difference = first_difference(into.signature, other.signature)) {
    into.error = fmt::format("the ranks disagree on the {} of {}: {} has {}, but {} has {}. Pass the same on all ranks",
                             difference->aspect, describe(into.name), names_(into.rank), difference->first,
                             names_(other.rank), difference->second);
  }
}

void SubmissionTable::account_for_joined(Submission& submission) const {
  for (const Joined& each : joined_) {
    if (is_member(submission.name.set, each.rank))
      submission.buckets_before = std::max(submission.buckets_before, each.buckets);
  }
  if (sets_.at(submission.name.set).joined == 0 || !submission.error.empty()) return;
  const Collective collective = submission.signature.collective;
  const ReduceOp op = submission.signature.arithmetic.op;
  const auto gone = std::ranges::find_if(
      joined_, [&](const Joined& each) { return each.shuts_down && is_member(submission.name.set, each.rank); });
  if (gone != joined_.end()) {
    submission.error = fmt::format(
        "the {} {} needs {}, which has shut down. See that rank's log; if it has run out of data, let all ranks join "
        "before they end",
        name_of(collective), describe(submission.name), names_(gone->rank));
    return;
  }
  if (collective == Collective::barrier) return;
  if (collective == Collective::all_reduce && (op == ReduceOp::sum || op == ReduceOp::average)) return;
  const auto absent =
      std::ranges::find_if(joined_, [&](const Joined& each) { return is_member(submission.name.set, each.rank); });
  submission.error = fmt::format(
      "the {} {} needs {}, which has joined. Such a rank takes part only in sums, averages and barriers; run this "
      "before or after the join",
      collective == Collective::all_reduce ? name_of(op) : name_of(collective), describe(submission.name),
      names_(absent->rank));
}

void SubmissionTable::clear() {
  partial_.clear();
  joined_.clear();
  for (auto& [id, set] : sets_) set.joined = 0;
}

}  // namespace ringfuse::comm
