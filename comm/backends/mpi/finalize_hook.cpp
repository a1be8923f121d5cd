#include <utility>

#include <ringfuse/comm/backends/mpi/finalize_hook.hpp>
#include <ringfuse/comm/backends/mpi/library.hpp>

namespace ringfuse::comm::mpi {

// The first thing that MPI_Finalize does is to delete the attributes of MPI_COMM_SELF.
FinalizeHook::FinalizeHook(std::shared_ptr<Library> library, std::function<void(bool is_locked)> work)
    : library_(std::move(library)), work_(std::move(work)) {
  MPI_Comm_delete_attr_function* on_delete = [](MPI_Comm /*self*/, int /*key*/, void* value, void* /*state*/) -> int {
    FinalizeHook& hook = *static_cast<FinalizeHook*>(value);
    if (!hook.work_) return MPI_SUCCESS;
    const bool is_locked = !hook.library_->try_lock();
    std::exchange(hook.work_, nullptr)(is_locked);
    return MPI_SUCCESS;
  };
  library_->call(MPI_Comm_create_keyval, MPI_COMM_NULL_COPY_FN, on_delete, &key_, nullptr);
  library_->call(MPI_Comm_set_attr, MPI_COMM_SELF, key_, this);
}

FinalizeHook::~FinalizeHook() {
  if (!std::exchange(work_, nullptr)) return;
  library_->clean_up([this] {
    MPI_Comm_delete_attr(MPI_COMM_SELF, key_);
    MPI_Comm_free_keyval(&key_);
  });
}

}  // namespace ringfuse::comm::mpi
