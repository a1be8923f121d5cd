#pragma once

namespace ringfuse::cuda {

/// Holds a library's handle or descriptor, and destroys it.
template <class Handle, auto Destroy>
class Owned {
 public:
  Owned() = default;
  ~Owned() {
    if (handle_ != nullptr) Destroy(handle_);
  }
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;

  Handle get() const { return handle_; }

  /// For the library's create function to fill.
  Handle* out() { return &handle_; }

 private:
  Handle handle_ = nullptr;
};

}  // namespace ringfuse::cuda
