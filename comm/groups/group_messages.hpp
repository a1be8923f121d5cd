#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include <ringfuse/comm/negotiation/signature.hpp>
#include <ringfuse/comm/transport.hpp>
#include <ringfuse/core/io/encoding.hpp>

// The control messages of groups. Each names its group, or its pair of ranks, by a key.

namespace ringfuse::comm {

enum class GroupMessage : std::uint8_t { own_tags, all_tags, send_offer, send_reply, status_query, member_status };

/// Each member tells the first member the tags on which it receives, and learns everybody's from it.
template <GroupMessage which>
struct TagList {
  static constexpr GroupMessage kind = which;

  std::uint64_t key = 0;
  std::vector<int> first_tags;

  static auto fields(auto& self) { return std::tie(self.key, self.first_tags); }
};
using OwnTags = TagList<GroupMessage::own_tags>;
using AllTags = TagList<GroupMessage::all_tags>;

/// Announces a send. A small one on the host brings its values along, and gets no reply.
struct SendOffer {
  static constexpr GroupMessage kind = GroupMessage::send_offer;

  std::uint64_t key = 0;
  std::int64_t serial = 0;
  int member = 0;
  int tag = 0;
  Signature signature;
  bool has_values = false;
  std::string values;

  static auto fields(auto& self) {
    return std::tie(self.key, self.serial, self.member, self.tag, self.signature, self.has_values, self.values);
  }
};

/// A receive has matched the offer. Without an error, the values follow.
struct SendReply {
  static constexpr GroupMessage kind = GroupMessage::send_reply;

  std::int64_t serial = 0;
  std::string error;

  static auto fields(auto& self) { return std::tie(self.serial, self.error); }
};

struct StatusQuery {
  static constexpr GroupMessage kind = GroupMessage::status_query;

  std::uint64_t key = 0;
  std::int64_t serial = 0;  ///< The answer holds for the asker's operations up to this one.

  static auto fields(auto& self) { return std::tie(self.key, self.serial); }
};

struct MemberStatus {
  static constexpr GroupMessage kind = GroupMessage::member_status;

  std::uint64_t key = 0;
  std::int64_t serial = 0;
  std::int64_t submitted = 0;  ///< How many of the group's collectives it has submitted.
  bool has_left = false;       ///< It has closed the group or shuts down, and will submit no more.
  int lost_rank = -1;          ///< Another rank that has left, and without which its collectives have failed.
  bool is_waiting = false;     ///< It waits for some rank itself.

  static auto fields(auto& self) {
    return std::tie(self.key, self.serial, self.submitted, self.has_left, self.lost_rank, self.is_waiting);
  }
};

/// The first byte says what follows.
template <class Content>
Message message_to(int rank, const Content& content) {
  return {rank, static_cast<char>(Content::kind) + io::encode(content)};
}

template <class Content>
Content content_of(const Message& message) {
  return io::decode<Content>(std::string_view(message.bytes).substr(1));
}

}  // namespace ringfuse::comm
