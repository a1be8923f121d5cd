#include <algorithm>
#include <array>
#include <cstdio>
#include <exception>
#include <utility>

#include <archive.h>
#include <archive_entry.h>
#include <fmt/format.h>

#include <ringfuse/core/error.hpp>
#include <ringfuse/core/io/archive.hpp>

namespace ringfuse::io {

struct Archive::State {
  FileRange range;
  Kind kind = Kind::tar;
  std::unique_ptr<archive, decltype(&archive_read_free)> reader{archive_read_new(), archive_read_free};
  std::int64_t position = 0;
  std::string last_name;
  std::exception_ptr failure;  ///< It must not unwind through the library.

  /// Small, since most of what follows a tar header is skipped.
  std::array<std::byte, 8192> buffer{};

  static la_ssize_t read(archive* /*reader*/, void* self, const void** bytes) {
    State& state = *static_cast<State*>(self);
    const std::int64_t count = std::min(std::ssize(state.buffer), state.range.size - state.position);
    try {
      state.range.read(state.position, std::span(state.buffer).first(count));
    } catch (...) {
      state.failure = std::current_exception();
      return ARCHIVE_FATAL;
    }
    state.position += count;
    *bytes = state.buffer.data();
    return count;
  }

  static la_int64_t seek(archive* /*reader*/, void* self, la_int64_t offset, int whence) {
    State& state = *static_cast<State*>(self);
    const std::int64_t base = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? state.position : state.range.size;
    return state.position = base + std::clamp<std::int64_t>(offset, -base, state.range.size - base);
  }

  static la_int64_t skip(archive* reader, void* self, la_int64_t count) {
    const std::int64_t before = static_cast<State*>(self)->position;
    return seek(reader, self, count, SEEK_CUR) - before;
  }

  [[noreturn]] void fail() const {
    if (failure) std::rethrow_exception(failure);
    const char* reason = archive_error_string(reader.get());
    reject_damaged(range.name, fmt::format("is {} ({})",
                                           !last_name.empty()  ? "damaged at or after its entry " + last_name
                                           : kind == Kind::tar ? "not a tar archive, or a damaged one"
                                                               : "not a zip archive, or a truncated one",
                                           reason != nullptr ? reason : "bad header"));
  }
};

Archive::Archive(FileRange range, Kind kind) : state_(std::make_unique<State>()) {
  state_->range = std::move(range);
  state_->kind = kind;
  archive* reader = state_->reader.get();
  if (reader == nullptr) throw std::bad_alloc();
  if (kind == Kind::tar) {
    archive_read_support_format_tar(reader);
    archive_read_set_format_option(reader, "tar", "read_concatenated_archives", "1");
  } else {
    archive_read_support_format_zip_seekable(reader);
  }
  archive_read_set_callback_data(reader, state_.get());
  archive_read_set_read_callback(reader, State::read);
  archive_read_set_seek_callback(reader, State::seek);
  archive_read_set_skip_callback(reader, State::skip);
  if (archive_read_open1(reader) != ARCHIVE_OK) state_->fail();
}

Archive::~Archive() = default;

std::optional<Archive::Entry> Archive::next() {
  archive* reader = state_->reader.get();
  while (true) {
    archive_entry* header = nullptr;
    const int status = archive_read_next_header(reader, &header);
    if (status == ARCHIVE_EOF) return std::nullopt;
    if (status != ARCHIVE_OK && status != ARCHIVE_WARN) state_->fail();  // It warns of accents in the C locale.
    if (archive_entry_filetype(header) == AE_IFDIR) continue;
    const char* name = archive_entry_pathname(header);
    state_->last_name = name != nullptr ? name : "(unreadable name)";
    const bool is_link = archive_entry_filetype(header) != AE_IFREG || archive_entry_hardlink(header) != nullptr ||
                         archive_entry_sparse_count(header) > 0;
    Entry entry{state_->last_name, archive_filter_bytes(reader, 0), archive_entry_size(header), is_link};
    if (entry.size < 0 || (state_->kind == Kind::tar && !is_link && entry.size > state_->range.size - entry.offset))
      reject_damaged(state_->range.name, fmt::format("is truncated: it ends inside its entry {}", entry.name));
    return entry;
  }
}

Source Archive::contents() {
  return [&state = *state_](std::span<std::byte> out) {
    std::size_t done = 0;
    while (done < out.size()) {
      const la_ssize_t got = archive_read_data(state.reader.get(), out.data() + done, out.size() - done);
      if (got < 0) state.fail();
      if (got == 0) break;
      done += got;
    }
    return done;
  };
}

}  // namespace ringfuse::io
