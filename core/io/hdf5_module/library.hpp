#pragma once

#include <exception>
#include <mutex>
#include <string>
#include <utility>

#include <hdf5.h>

#include <ringfuse/core/io/hdf5_module/module.hpp>

namespace ringfuse::io::hdf5 {

/// Owns one of the library's identifiers, which may be invalid. Destroy it within a Call.
class Id {
 public:
  explicit Id(hid_t id = -1) : id_(id) {}
  Id(Id&& other) noexcept : id_(std::exchange(other.id_, -1)) {}
  Id& operator=(Id&& other) noexcept {
    std::swap(id_, other.id_);
    return *this;
  }
  ~Id() {
    if (is_valid()) H5Idec_ref(id_);
  }

  bool is_valid() const { return id_ >= 0; }
  operator hid_t() const { return id_; }  // NOLINT(google-explicit-constructor): it is passed to C functions.

 private:
  hid_t id_;
};

/// The library's callbacks get no context, so they share this. A Call guards it.
struct Shared {
  Hdf5Host host{};
  hid_t access = -1;           ///< File access properties that select our driver.
  std::exception_ptr failure;  ///< What the host threw in a callback.

  /// A read into this buffer is not done, but noted in `located`.
  std::unique_ptr<std::byte[]> decoy;
  std::size_t decoy_bytes = 0;
  FileRange located;

  std::int64_t open_files = 0;    ///< All that the driver has open.
  std::int64_t open_sources = 0;  ///< Those that were opened to read virtual datasets.

  Hdf5Layout* layout = nullptr;  ///< The file that is being created.
};
Shared& shared();

/// Holds the library for one thread, since it need not be thread-safe, and keeps it from printing its errors.
class Call {
 public:
  /// `subject` starts an error's message.
  explicit Call(std::string subject);
  ~Call();
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  const std::string& subject() const { return subject_; }

  /// Throws if the result is negative.
  template <class Result>
  Result check(Result result) const {
    if (!succeeded(result)) fail();
    return result;
  }
  Id own(hid_t id) const {
    Id owned(id);
    check(id);
    return owned;
  }

  /// Throws a failure of storage even after a success, since the library may have taken it for an absent file.
  template <class Result>
  bool succeeded(Result result) const {
    if (shared().failure) std::rethrow_exception(std::exchange(shared().failure, nullptr));
    return result >= 0;
  }

  /// Throws an InputError for the library's latest error.
  [[noreturn]] void fail() const;

 private:
  std::unique_lock<std::mutex> lock_;
  std::string subject_;
  H5E_auto2_t printer_ = nullptr;
  void* printer_data_ = nullptr;
};

/// Calls a function that writes a text into a buffer, and returns its full length.
template <class Get>
std::string text_from(const Get& get) {
  const ssize_t length = get(nullptr, 0);
  if (length <= 0) return "";
  std::string text(length, '\0');
  get(text.data(), text.size() + 1);
  return text;
}

/// Registers the file driver, and returns file access properties that select it.
hid_t register_driver(const Call& call);

std::unique_ptr<Hdf5Reader> open_reader(const std::string& path);
Hdf5Layout lay_out(const std::vector<Hdf5Dataset>& datasets, const std::vector<Hdf5Attribute>& attributes);

}  // namespace ringfuse::io::hdf5
