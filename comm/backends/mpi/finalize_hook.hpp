#pragma once

#include <functional>
#include <memory>

namespace ringfuse::comm::mpi {

class Library;

/// Calls `work` if the program calls MPI_Finalize while this exists. MPI is still usable then.
class FinalizeHook {
 public:
  /// `work` must not throw. It is told whether the program holds the library's lock, so that it can avoid MPI.
  FinalizeHook(std::shared_ptr<Library> library, std::function<void(bool is_locked)> work);
  ~FinalizeHook();
  FinalizeHook(const FinalizeHook&) = delete;
  FinalizeHook& operator=(const FinalizeHook&) = delete;

 private:
  std::shared_ptr<Library> library_;
  std::function<void(bool is_locked)> work_;
  int key_ = 0;
};

}  // namespace ringfuse::comm::mpi
