#pragma once

#include <memory>

#include <ringfuse/comm/backends/mpi/retired.hpp>
#include <ringfuse/comm/transport.hpp>

namespace ringfuse::comm::mpi {

/// Collective and blocking. Works on a duplicate of the communicator. Those of its copies that had a mailbox end up in
/// `retired`.
std::unique_ptr<Transport> make_transport(const std::shared_ptr<Library>& library,
                                          const std::shared_ptr<RetiredCommunicators>& retired, MPI_Comm communicator);

std::unique_ptr<Mailbox> make_mailbox(Library& library, Traffic& traffic);

}  // namespace ringfuse::comm::mpi
