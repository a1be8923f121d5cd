#include <ringfuse/launch/cli/flags.hpp>
#include <ringfuse/launch/cli/setters.hpp>

namespace ringfuse::launch {

Flag tokenizer_flag(DataConfig& config) {
  return {"tokenizer", "PATH", "a tokenizer.json, or its folder (default: the one beside --init)",
          setters::path(config.tokenizer)};
}

std::vector<FlagGroup> tokenize_flags(RunConfig& run) {
  FlagGroup ranks = rank_flags(run.device, run.comm);
  std::erase_if(ranks.flags, [](const Flag& flag) { return flag.name == "device" || flag.name == "share-gpus"; });
  return {{"Text",
           {{"init", "FOLDER", "a Hugging Face folder or a run's --out, whose tokenizer is used; it needs no weights",
             setters::path(run.model.init)},
            tokenizer_flag(run.data),
            {"data", "PATH", "a text file in UTF-8, or a folder or a glob of them (required)",
             setters::path(run.data.files.path)},
            {"out", "FILE", "the .npy file to write (required)", setters::path(run.output.folder)},
            {"workers", "N", "threads per rank (default: its share of the cores)",
             setters::integer(run.data.workers, 1, 1024)}}},
          ranks};
}

void check_tokenize_flags(RunConfig& run) {
  if (run.model.init.empty() && run.data.tokenizer.empty())
    throw InputError("there is no tokenizer. Name a model's folder with --init, or a tokenizer.json with --tokenizer");
  if (run.data.files.path.empty()) throw InputError("--data is missing. Name a text file");
  if (!run.output.folder.ends_with(".npy"))
    throw InputError("--out must name the file to write, ending in .npy. Pass one such as --out train.npy");
}

}  // namespace ringfuse::launch
