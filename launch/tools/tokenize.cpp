#include <utility>

#include <fmt/format.h>

#include <ringfuse/core/data/formats/token_stream.hpp>
#include <ringfuse/core/io/folder.hpp>
#include <ringfuse/core/stopwatch.hpp>
#include <ringfuse/launch/output/own_file.hpp>
#include <ringfuse/launch/output/terminal.hpp>
#include <ringfuse/launch/setup/rank_group.hpp>
#include <ringfuse/launch/setup/text_encoding.hpp>
#include <ringfuse/launch/setup/tokenizer.hpp>
#include <ringfuse/launch/tools/tokenize.hpp>

namespace ringfuse::launch {
namespace {

/// NumPy pads the header of a vector to 128 bytes. The longer one marks a file as ours, and every reader takes it.
constexpr std::size_t npy_header_bytes = 320;

std::string npy_header(std::int64_t width, std::int64_t count) {
  constexpr std::size_t text_bytes = npy_header_bytes - 10;
  const std::string fields = fmt::format("{{'descr': '{}u{}', 'fortran_order': False, 'shape': ({},), }}",
                                         width == 1 ? '|' : '<', width, count);
  return std::string("\x93NUMPY\x01") + '\0' + static_cast<char>(text_bytes % 256) +
         static_cast<char>(text_bytes / 256) + fmt::format("{:<{}}\n", fields, text_bytes - 1);
}

bool is_from_tokenize(std::string_view start) {
  const auto starts_like = [&](std::int64_t width) {
    const std::string header = npy_header(width, 0);
    return start.starts_with(header.substr(0, header.find("(0")));
  };
  return starts_like(1) || starts_like(2) || starts_like(4);
}

std::vector<io::FileRange> find_text_files(data::OpenContext& context) {
  const data::Splits& splits = context.splits;
  if (splits.training && splits.held_out) {
    io::reject(
        context.options.path,
        fmt::format("has a training split ({}) and a validation split ({}). Tokenise each into a file of its own",
                    splits.training->describe(), splits.held_out->describe()));
  }
  const data::TokenStream stream(context, splits.training ? *splits.training : *splits.held_out, text::max_vocabulary,
                                 /*has_tokenizer=*/true);
  if (!stream.is_text()) {
    io::reject(context.options.path,
               fmt::format("is not text, but {}. Name a text file, such as train.txt", stream.first_layout().format));
  }
  return stream.text_files();
}

/// Collective. Rank 0 writes the file. Returns the number of tokens.
std::int64_t write_tokens(data::OpenContext& context, const std::vector<io::FileRange>& files,
                          const data::TextEncoding& encoding, const std::filesystem::path& path) {
  if (context.group.rank() != 0) return data::encode_corpus(context, files, encoding, nullptr);
  require_overwritable(path, is_from_tokenize);
  if (path.has_parent_path()) io::create_folders(path.parent_path());
  std::int64_t count = 0;
  bool has_started = false;
  const auto fill = [&](io::File& file) {
    // The other ranks do not know of a second try.
    if (std::exchange(has_started, true))
      throw Error(fmt::format("cannot write {}: its storage has failed. Run the command again", path.string()));
    const auto write_at = [&](std::int64_t offset, std::string_view bytes) {
      io::with_retries([&] { file.write_at(offset, bytes); });
    };
    std::int64_t end = npy_header_bytes;
    count = data::encode_corpus(context, files, encoding, [&](std::string_view tokens) {
      write_at(std::exchange(end, end + std::ssize(tokens)), tokens);
    });
    write_at(0, npy_header(encoding.token_bytes(), count));
  };
  io::write_atomically(path, fill, [&](const auto& /*written*/) { require_overwritable(path, is_from_tokenize); });
  return count;
}

}  // namespace

ExitStatus tokenize(comm::World& world, const RunConfig& config) {
  with_rank_group(world, config.data.files.path, [&](data::RankGroup& group) {
    const std::string& init = config.model.init;
    const bool uses_init = config.data.tokenizer.empty();
    if (uses_init && !io::path_exists(init))
      io::reject(init, "does not exist. Name a local folder; nothing is downloaded");
    const data::TextEncoding encoding = choose_text_encoding(
        group, config.data,
        text::open_tokenizer(uses_init ? folder_of_init(init).string() : config.data.tokenizer).tokenizer);
    data::DataOptions options = config.data.files;
    options.is_for_training = false;
    data::OpenContext context(group, options, data::Modality::tokens);
    const std::vector<io::FileRange> files = find_text_files(context);

    const Stopwatch stopwatch;
    const std::int64_t count = write_tokens(context, files, encoding, config.output.folder);
    if (group.rank() != 0) return;
    for (const std::string& warning : context.warnings) print_warning(warning);
    const data::Splits& splits = context.splits;
    print_line(fmt::format("wrote {} tokens of {} to {} as uint{}, in {:.3f} s", count,
                           (splits.training ? splits.training : splits.held_out)->describe(), config.output.folder,
                           8 * encoding.token_bytes(), stopwatch.seconds()));
  });
  return status_done;
}

}  // namespace ringfuse::launch
