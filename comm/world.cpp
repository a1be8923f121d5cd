#include <algorithm>
#include <cstdint>
#include <new>
#include <optional>
#include <string_view>

#include <fmt/format.h>

#include <ringfuse/comm/backoff.hpp>
#include <ringfuse/comm/world.hpp>
#include <ringfuse/core/device.hpp>

namespace ringfuse::comm {
namespace {

enum class Outcome : std::uint8_t { done, bad_input, failed };

std::string serialize(const Settings& settings) {
  std::string text;
  for (const auto& [name, value] : settings) text.append(name).append(1, '\0').append(value).append(1, '\0');
  return text;
}

Settings deserialize(std::string_view text) {
  const auto next = [&text] {
    std::string word(text.substr(0, text.find('\0')));
    text.remove_prefix(std::min(word.size() + 1, text.size()));
    return word;
  };
  Settings settings;
  while (!text.empty()) {
    std::string name = next();
    settings.emplace_back(std::move(name), next());
  }
  return settings;
}

/// Describes the first difference; empty if there is none.
std::string first_difference(const Settings& first, const std::string& first_rank, const Settings& other,
                             const std::string& other_rank) {
  const auto [left, right] = std::mismatch(first.begin(), first.end(), other.begin(), other.end());
  if (left == first.end() && right == other.end()) return {};
  if (left != first.end() && right != other.end() && left->first == right->first) {
    return fmt::format("the ranks disagree on {}: {} has {}, but {} has {}", left->first, first_rank, left->second,
                       other_rank, right->second);
  }
  const auto describe = [](const Settings& settings, Settings::const_iterator place) {
    return place == settings.end() ? "nothing" : fmt::format("{} = {}", place->first, place->second);
  };
  return fmt::format("the ranks disagree: where {} has {}, {} has {}", first_rank, describe(first, left), other_rank,
                     describe(other, right));
}

}  // namespace

World::World(std::unique_ptr<Transport> transport, const std::string& host)
    : transport_(std::move(transport)),
      topology_(all_gather(transport_->node_leader())),
      hosts_(all_gather_texts(host)) {}

std::string World::name_of(int rank) const { return fmt::format("rank {} on {}", rank, host_of(rank)); }

void World::wait(std::unique_ptr<Request> request) {
  const Activity::Scope call = activity_.enter_blocking_call();
  for (const Backoff backoff; !request->done();) backoff.wait();
}

void World::broadcast(std::span<std::byte> bytes, int root) {
  constexpr std::size_t piece = std::size_t{1} << 22U;  // Each piece counts as progress for the watchdog.
  for (std::size_t start = 0; start < bytes.size(); start += piece) {
    wait(transport_->broadcast(bytes.subspan(start, std::min(piece, bytes.size() - start)), root));
  }
}

std::string World::broadcast(std::string text, int root) {
  std::uint64_t length = text.size();
  broadcast(std::as_writable_bytes(std::span(&length, 1)), root);
  text.resize(length);
  broadcast(std::as_writable_bytes(std::span(text)), root);
  return text;
}

void World::broadcast(const Tensor& tensor, int root) {
  if (size() == 1) return;
  constexpr std::int64_t piece = std::int64_t{1} << 20;
  const std::shared_ptr<void> staging = tensor.device().staging_memory().allocate(piece);
  Stream& stream = tensor.stream();
  for (std::int64_t start = 0; start < tensor.bytes(); start += piece) {
    const std::int64_t bytes = std::min(piece, tensor.bytes() - start);
    std::byte* on_device = tensor.data<std::byte>() + start;
    if (rank() == root) stream.copy(staging.get(), on_device, bytes, Stream::Copy::to_host);
    stream.synchronize();
    broadcast({static_cast<std::byte*>(staging.get()), static_cast<std::size_t>(bytes)}, root);
    if (rank() != root) stream.copy(on_device, staging.get(), bytes, Stream::Copy::to_device);
  }
  stream.synchronize();
}

std::vector<std::string> World::all_gather_texts(const std::string& own) {
  std::vector<std::string> texts;
  for (const std::vector<char>& text : all_gather_lists(std::vector(own.begin(), own.end())))
    texts.emplace_back(text.begin(), text.end());
  return texts;
}

std::vector<std::byte> World::gather(std::span<const std::byte> own, int root) {
  std::vector<std::byte> all(rank() == root ? own.size() * size() : 0);
  std::vector<Range> places(size());
  for (int other = 0; other < size(); ++other) places[other] = even_part({0, std::ssize(all)}, size(), other);
  gather(own, all, places, root);
  return all;
}

void World::gather(std::span<const std::byte> own, std::span<std::byte> all, std::span<const Range> places, int root) {
  if (rank() != root) return wait(transport_->send(own, root, 0));
  std::vector<std::unique_ptr<Request>> receives;
  for (int other = 0; other < size(); ++other) {
    const std::span<std::byte> place = all.subspan(places[other].begin, places[other].size);
    if (other == root) std::ranges::copy(own, place.begin());
    if (other != root) receives.push_back(transport_->receive(place, other, 0));
  }
  const Activity::Scope call = activity_.enter_blocking_call();
  for (const std::unique_ptr<Request>& receive : receives) {
    for (const Backoff backoff; !receive->done();) backoff.wait();
    activity_.note_progress();
  }
}

void World::serve_rank_0(const std::function<void(const Ask& ask)>& lead, const Ask& answer) {
  // Requests start with a mark, so that an empty text can end the service.
  if (rank() != 0) {
    for (std::string text = broadcast("", 0); !text.empty(); text = broadcast("", 0)) answer(text.substr(1));
    return;
  }
  try {
    lead([&](const std::string& request) {
      broadcast("?" + request, 0);
      answer(request);
    });
  } catch (const std::exception&) {
    broadcast("", 0);
    throw;
  }
  broadcast("", 0);
}

void World::run_and_sync_errors(const std::function<void()>& work) {
  Outcome outcome = Outcome::failed;
  std::string message;
  try {
    work();
    outcome = Outcome::done;
  } catch (const InputError& error) {
    outcome = Outcome::bad_input;
    message = error.what();
  } catch (const std::bad_alloc&) {
    message = "out of host memory. Run fewer ranks on each node, or ask for more memory";
  } catch (const std::exception& error) {
    message = error.what();
  }

  const std::vector<Outcome> outcomes = all_gather(outcome);
  const auto has_failed = [](Outcome each) { return each != Outcome::done; };
  const auto first = std::find_if(outcomes.begin(), outcomes.end(), has_failed);
  if (first == outcomes.end()) return;
  const int reporter = static_cast<int>(first - outcomes.begin());
  message = broadcast(message, reporter);
  if (reporter != 0) message = fmt::format("{}: {}", name_of(reporter), message);
  throw JobError(message, *first == Outcome::bad_input);
}

void World::require_same(const Settings& settings) {
  const Settings reference = deserialize(broadcast(serialize(settings), 0));
  const std::string difference = first_difference(reference, name_of(0), settings, name_of(rank()));
  const std::vector<Outcome> outcomes = all_gather(difference.empty() ? Outcome::done : Outcome::bad_input);
  const auto first = std::find(outcomes.begin(), outcomes.end(), Outcome::bad_input);
  if (first == outcomes.end()) return;
  throw JobError(broadcast(difference, static_cast<int>(first - outcomes.begin())) +
                     ". Start every rank with the same build, options and files, on nodes of one kind",
                 /*bad_input=*/true);
}

std::unique_ptr<Transport> World::duplicate_transport() {
  std::unique_ptr<Transport> copy;
  wait(transport_->duplicate(copy));
  return copy;
}

}  // namespace ringfuse::comm
