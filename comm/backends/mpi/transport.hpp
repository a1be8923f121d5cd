#pragma once

#include <memory>

#include <ringfuse/comm/backends/mpi/deferred_free.hpp>
#include <ringfuse/comm/transport.hpp>

namespace ringfuse::comm::mpi {

/// The Transport over MPI, on a duplicate of `communicator`. Collective and blocking. When a transport that had a
/// mailbox is destroyed, its communicator goes to `deferred_frees`.
std::unique_ptr<Transport> make_transport(const std::shared_ptr<Library>& library,
                                          const std::shared_ptr<DeferredFreeList>& deferred_frees,
                                          MPI_Comm communicator);

std::unique_ptr<Mailbox> make_mailbox(Library& library, CommunicatorState& state);

}  // namespace ringfuse::comm::mpi
