#include <tuple>

#include <ringfuse/core/cpu/cores.hpp>
#include <ringfuse/core/machine.hpp>
#include <ringfuse/launch/setup/text_encoding.hpp>

namespace ringfuse::launch {
namespace {

struct TokenizingRank {
  std::string tokenizer;
  std::string machine;
  Cores cores;

  static auto fields(auto& self) { return std::tie(self.tokenizer, self.machine, self.cores); }
};

}  // namespace

data::TextEncoding choose_text_encoding(data::RankGroup& group, const DataConfig& config,
                                        std::shared_ptr<const text::Tokenizer> tokenizer) {
  const TokenizingRank own{tokenizer->fingerprint(), machine_identity(), cpu::allowed_cores()};
  const std::vector<std::string> ranks = group.gather(io::encode(own));
  std::vector<Cores> node;
  for (const std::string& each : ranks) {
    auto rank = io::decode<TokenizingRank>(each);
    if (rank.machine == own.machine) node.push_back(std::move(rank.cores));
  }
  if (io::decode<TokenizingRank>(ranks[0]).tokenizer != own.tokenizer)
    throw InputError("its tokenizer differs from that of rank 0. Give all ranks the same files");
  const std::int64_t threads = config.workers.value_or(cpu::fair_thread_count(own.cores, node, core_quota()));
  return {std::move(tokenizer), static_cast<int>(threads), cpu::unbind_thread};
}

}  // namespace ringfuse::launch
