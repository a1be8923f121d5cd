#pragma once

#include <memory>

#include <ringfuse/comm/mpi/library.hpp>
#include <ringfuse/comm/transport.hpp>

namespace ringfuse::comm::mpi {

/// Collective and blocking. Works on a duplicate of the communicator.
std::unique_ptr<Transport> make_transport(const std::shared_ptr<Library>& library, MPI_Comm communicator);

std::unique_ptr<Mailbox> make_mailbox(Library& library, MPI_Comm communicator);

}  // namespace ringfuse::comm::mpi
