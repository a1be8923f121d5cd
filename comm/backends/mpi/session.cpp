#include <algorithm>
#include <array>
#include <cstdlib>
#include <set>
#include <thread>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/comm/backends/mpi/launcher.hpp>
#include <ringfuse/comm/backends/mpi/session.hpp>
#include <ringfuse/comm/backends/mpi/transport.hpp>
#include <ringfuse/comm/watchdog/job_record.hpp>
#include <ringfuse/comm/watchdog/storage_watch.hpp>
#include <ringfuse/comm/watchdog/watchdog.hpp>
#include <ringfuse/core/io/utf8.hpp>

namespace ringfuse::comm::mpi {
namespace {

constexpr int status_stalled = 1;

/// A process has one MPI library, so all its sessions share one lock.
std::shared_ptr<Library> process_library() {
  static const auto library = std::make_shared<Library>();
  return library;
}

/// Ends the process if a stage takes too long. MPI_Init and MPI_Finalize block until every rank arrives, and no
/// heartbeat can be sent meanwhile, so a plain timer replaces the watchdog.
std::unique_ptr<Ticker> set_deadline(const SessionOptions& options, const char* stage) {
  if (options.stall_timeout <= 0) return nullptr;
  return std::make_unique<Ticker>([&options, stage, waited = 0.0](double elapsed) mutable {
    waited += std::min(elapsed, 2.0);  // A longer gap means that the job was suspended.
    // Low ranks report first. That ends the job, so the others need not report.
    if (waited < std::max(options.stall_timeout, 30.0) + 3 * std::min(launcher_rank().value_or(0), 4)) return 1.0;
    options.report_stall(fmt::format(
        "MPI has not {} after {:.0f} s. A rank is frozen or was never started, or its host cannot be reached; check "
        "the hosts and the launcher's log",
        stage, waited));
    record_event("stall", -1);
    kill_daemon_after_abort();
    std::_Exit(status_stalled);
  });
}

/// Collective over `ranks` only.
MPI_Comm create_subcommunicator(Library& library, MPI_Comm whole, const std::vector<int>& ranks) {
  int own = 0;
  int size = 0;
  library.call(MPI_Comm_rank, whole, &own);
  library.call(MPI_Comm_size, whole, &size);
  const std::set<int> members(ranks.begin(), ranks.end());
  if (members.size() < ranks.size() || *members.begin() < 0 || *members.rbegin() >= size || !members.contains(own)) {
    throw InputError(
        fmt::format("rank {} cannot start among the ranks [{}]. List ranks from 0 to {}, each once, itself too", own,
                    fmt::join(ranks, ", "), size - 1));
  }
  MPI_Group all = MPI_GROUP_NULL;
  MPI_Group some = MPI_GROUP_NULL;
  MPI_Comm part = MPI_COMM_NULL;
  library.call(MPI_Comm_group, whole, &all);
  library.call(MPI_Group_incl, all, static_cast<int>(ranks.size()), ranks.data(), &some);
  library.call(MPI_Comm_create_group, whole, some, 0, &part);
  library.call(MPI_Group_free, &some);
  library.call(MPI_Group_free, &all);
  return part;
}

}  // namespace

Session::Session(SessionOptions options) : options_(std::move(options)), library_(process_library()) {
  const auto deadline = set_deadline(options_, "started");
  int granted = MPI_THREAD_SINGLE;
  const int wanted = options_.blocks_in_mpi ? MPI_THREAD_MULTIPLE : MPI_THREAD_SERIALIZED;
  library_->call(MPI_Init_thread, nullptr, nullptr, wanted, &granted);
  start(MPI_Comm_c2f(MPI_COMM_WORLD));
}

Session::Session(ExternalCommunicator communicator, SessionOptions options)
    : options_(std::move(options)), library_(process_library()), owns_mpi_(false) {
  int is_running = 0;
  MPI_Initialized(&is_running);
  if (is_running == 0) throw Error("a communicator was given, but MPI is not running. Call MPI_Init_thread first");
  const auto deadline = set_deadline(options_, "brought the communicator's ranks together");
  start(communicator.fortran_handle);
}

Session::~Session() = default;

void Session::start(int fortran_handle) {
  int granted = MPI_THREAD_SINGLE;
  library_->call(MPI_Query_thread, &granted);
  if (granted < MPI_THREAD_SERIALIZED) {
    throw Error(fmt::format("{} runs without MPI_THREAD_SERIALIZED, which the background threads need. {}",
                            library_version(),
                            owns_mpi_ ? "Use an MPI that was built with thread support"
                                      : "Start MPI with MPI_Init_thread and MPI_THREAD_MULTIPLE"));
  }
  library_->is_thread_multiple = granted == MPI_THREAD_MULTIPLE;
  MPI_Comm communicator = MPI_Comm_f2c(fortran_handle);
  if (communicator == MPI_COMM_NULL) throw Error("the communicator is null. Start a session only on its members");
  std::array<char, MPI_MAX_PROCESSOR_NAME> host{};
  int length = 0;
  library_->call(MPI_Get_processor_name, host.data(), &length);
  if (!options_.ranks.empty()) communicator = create_subcommunicator(*library_, communicator, options_.ranks);
  deferred_frees_ = std::make_shared<DeferredFreeList>(library_);
  world_ = std::make_unique<World>(make_transport(library_, deferred_frees_, communicator), host.data());
  if (!options_.ranks.empty()) library_->call(MPI_Comm_free, &communicator);

  std::array times{options_.stall_timeout, options_.stall_warning};
  world_->broadcast(std::as_writable_bytes(std::span(times)), 0);
  const auto [timeout, warning] = times;
  const auto end = [this](std::string_view error, int culprit) {
    if (!has_reported_stall_.exchange(true) && !error.empty()) options_.report_stall(error);
    record_event("stall", culprit);
    abort(status_stalled);
  };
  const int rank = world_->rank();
  const std::string prefix = rank == 0 ? "" : world_->name_of(rank) + ": ";
  const double stagger = rank == 0 ? 0 : 1 + static_cast<double>(rank) / world_->size();
  storage_watch_ = std::make_unique<StorageWatch>(
      StorageWatch::Options{timeout,
                            options_.time_limit,
                            stagger * (timeout > 0 ? std::min(3.0, timeout / 2) : 3),
                            options_.warn,
                            [end, prefix, rank](std::string_view error) { end(prefix + std::string(error), rank); },
                            {warning, options_.stall_setting}});
  if (timeout <= 0) return;
  watchdog_ = std::make_unique<Watchdog>(
      *world_, Watchdog::Options{timeout, options_.warn, end, {warning, options_.stall_setting}});
}

std::unique_lock<std::timed_mutex> Session::lock_mpi() { return library_->lock(); }

bool Session::is_thread_multiple() const { return library_->is_thread_multiple; }

void Session::finish() {
  world_->activity().enter("shutdown");
  world_->barrier();
  if (watchdog_) watchdog_->leave();
  watchdog_.reset();
  world_.reset();
  auto deadline = set_deadline(options_, "shut down");
  deferred_frees_->drain();
  if (!owns_mpi_) return;
  if (!options_.ranks.empty()) deadline.reset();  // Ranks outside our communicator may run for any time.
  library_->call(MPI_Finalize);
}

void Session::abort(int status) {
  // `ringfuse run` ends the other ranks sooner than MPI does, and without its banner.
  if (record_event("abort", status)) std::_Exit(status);
  // MPI_Abort talks to the launcher, which may be out of reach.
  std::thread([status] {
    std::this_thread::sleep_for(std::chrono::seconds(4));
    std::_Exit(status);
  }).detach();
  kill_daemon_after_abort();
  const Library::Lock if_free = library_->try_lock();
  MPI_Abort(MPI_COMM_WORLD, status);
  std::_Exit(status);
}

void print_on_standard_error(std::string_view message) { fmt::print(stderr, "ringfuse: {}\n", io::printable(message)); }

int launched_rank_count() {
  int count = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &count);
  return count;
}

std::optional<ExternalCommunicator> running_world() {
  int has_ended = 0;
  int has_started = 0;
  MPI_Finalized(&has_ended);
  MPI_Initialized(&has_started);
  if (has_ended != 0) {
    throw InputError(
        "MPI has been shut down, and cannot start twice in a process. Start it yourself first, and it stays up");
  }
  return has_started != 0 ? std::optional(ExternalCommunicator{MPI_Comm_c2f(MPI_COMM_WORLD)}) : std::nullopt;
}

std::string library_version() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  MPI_Get_library_version(text.data(), &length);
  std::string version = text.data();
  version.resize(std::min(version.find_first_of(",\n"), version.size()));
  std::replace(version.begin(), version.end(), '\t', ' ');
  version.erase(std::unique(version.begin(), version.end(), [](char a, char b) { return a == ' ' && b == ' '; }),
                version.end());
  return version;
}

}  // namespace ringfuse::comm::mpi
