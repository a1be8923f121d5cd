#include <algorithm>
#include <cstdlib>
#include <thread>

#include <mpi.h>

#include <ringfuse/comm/backends/mpi/session.hpp>
#include <ringfuse/core/cpu/device.hpp>
#include <ringfuse/core/cuda/modules.hpp>
#include <ringfuse/core/module_loader.hpp>

#include "support/collective_checks.hpp"
#include "support/errors.hpp"
#include "support/job.hpp"

// A program that the tests start under mpirun: `ranks CHECK [ALGORITHM [TRANSPORT]]`. With a transport, it is on GPUs.

namespace ringfuse::testing {
namespace {

using comm::Engine;

std::vector<std::string> arguments;

/// Runs `work` on an engine as the arguments describe it.
void with_engine(comm::mpi::Session& session, const std::function<void(Engine&)>& work) {
  comm::EngineOptions options{.deadlock_timeout = std::chrono::milliseconds(50)};
  const auto* algorithm = std::ranges::find(comm::algorithm_names, arguments.size() > 1 ? arguments[1] : "auto");
  options.algorithm = static_cast<comm::Algorithm>(algorithm - comm::algorithm_names.begin());
  std::unique_ptr<Device> device = cpu::make_device();
  if (arguments.size() > 2) {
    const auto& cuda = load_module<cuda::RuntimeModule>();
    device = cuda.open(session.world().local_rank() % static_cast<int>(cuda.list_gpus().size()));
    options.gpu_transport = arguments[2] == "nccl" ? comm::GpuTransport::nccl_ring : comm::GpuTransport::mpi;
  }
  Engine engine(session.world(), *device, options);
  if (session.world().rank() == 0) std::cout << "over " << engine.description() << '\n' << std::flush;
  work(engine);
  barrier(engine);
}

void on_all_ranks(const std::function<void(Engine&)>& work, double stall_timeout = 300) {
  comm::mpi::Session session({stall_timeout, /*blocks_in_mpi=*/arguments.size() > 1 && arguments[1] == "mpi"});
  with_engine(session, work);
  session.finish();
}

TEST(Ranks, Conform) {
  on_all_ranks([](Engine& engine) {
    check_all_collectives(engine, arguments.size() > 2 ? 20011 : 150001);
    if (engine.description().find("NCCL") == std::string::npos) check_fp16_extremes(engine);
  });
}

/// The staged path cuts an all-reduce into slices of 4 MiB.
TEST(Ranks, ReduceAGroupOfSeveralSlices) {
  on_all_ranks([](Engine& engine) {
    const auto values = [](std::int64_t count, int offset) {
      Numbers numbers(count);
      for (std::int64_t i = 0; i < count; ++i) numbers[i] = static_cast<double>(i % 1013 + offset);
      return numbers;
    };
    std::vector<Tensor> group;
    for (const std::int64_t count : {300001, 5, 800003}) {
      group.push_back(tensor_of(engine.device(), {count}, DType::fp64, values(count, 2 * engine.world().rank())));
    }
    const comm::Handle handle = all_reduce(engine, "group", group, group);
    for (const Tensor& mean : handle.wait_all())
      EXPECT_TRUE(numbers_in(mean) == values(mean.size(), engine.world().size() - 1));
  });
}

TEST(Ranks, TakeCountsPast31Bits) {
  on_all_ranks([](Engine& engine) {
    constexpr std::int64_t count = (std::int64_t{1} << 31) + 1027;
    const int rank = engine.world().rank();
    const std::vector<std::int64_t> marks{0, count / 2 + 1, (std::int64_t{1} << 31) - 1, std::int64_t{1} << 31,
                                          count - 1};
    const auto expect_marks = [&](const Tensor& tensor, std::int64_t first, int factor) {
      std::int64_t marked = 0;
      for (int mark = 0; mark < std::ssize(marks); ++mark) {
        if (marks[mark] < first || marks[mark] >= first + tensor.size()) continue;
        EXPECT_EQ(numbers_in(tensor.view(marks[mark] - first, {1}))[0], factor * (mark + 1));
        ++marked;
      }
      const auto* bytes = tensor.data<std::uint8_t>();
      EXPECT_TRUE(engine.device().kind() != "cpu" ||
                  std::count(bytes, bytes + tensor.size(), 0) == tensor.size() - marked);
    };
    const Tensor tensor = Tensor::zeros(engine.device(), {count}, DType::uint8);
    for (int mark = 0; mark < std::ssize(marks) && rank == 1; ++mark) {
      tensor.view(marks[mark], {1}).copy_from(tensor_of(engine.device(), {1}, DType::uint8, {mark + 1.0}));
    }
    expect_marks(broadcast(engine, "broadcast", tensor, tensor, 1).wait(), 0, 1);
    expect_marks(all_reduce(engine, "sum", tensor, {.op = comm::ReduceOp::sum, .postscale = 2}).wait(), 0, 4);
    const Tensor part = reduce_scatter(engine, "part", tensor, {.op = comm::ReduceOp::sum}).wait();
    expect_marks(part, rank * (count - part.size()), 8);
    expect_marks(all_gather(engine, "whole", part).wait(), 0, 8);
    const Tensor own = rank == 0 ? tensor : tensor.rows({0, 0});
    const Tensor arrived = all_to_all(engine, "swap", own, {0, own.size()}).wait();
    EXPECT_EQ(arrived.size(), rank * count);
    expect_marks(arrived, 0, 4);
  });
}

TEST(Ranks, WorkOnHalvesOfTheCallersWorldTwiceOverAndLeaveItUsable) {
  EXPECT_THAT(error_from([] { comm::mpi::Session(comm::mpi::ExternalCommunicator{}); }), Says("MPI is not running"));
  int granted = 0;
  int rank = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &granted);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &half);
  int size = 0;
  MPI_Comm_size(half, &size);
  for (int round = 0; round < 2; ++round) {
    comm::mpi::Session session(comm::mpi::ExternalCommunicator{MPI_Comm_c2f(half)});
    EXPECT_EQ(session.world().rank(), size - 1 - rank / 2);
    with_engine(session, [&](Engine& engine) {
      check_reductions(engine, 1000);
      int members = 1;
      const auto lock = session.lock_mpi();
      MPI_Allreduce(MPI_IN_PLACE, &members, 1, MPI_INT, MPI_SUM, half);
      EXPECT_EQ(members, engine.world().size());
    });
    session.finish();
  }
  EXPECT_EQ(MPI_Comm_free(&half), MPI_SUCCESS);
  EXPECT_EQ(MPI_Finalize(), MPI_SUCCESS);
}

/// Detects leaked communicators: MPI assigns the lowest free handles, so each leak raises the highest of many new ones.
int last_of_many_communicators() {
  std::vector<MPI_Comm> made(100);
  for (MPI_Comm& each : made) MPI_Comm_dup(MPI_COMM_SELF, &each);
  int highest = 0;
  for (MPI_Comm& each : made) {
    highest = std::max(highest, MPI_Comm_c2f(each) & 0xFFFF);
    MPI_Comm_free(&each);
  }
  return highest;
}

TEST(Ranks, FreeEveryCommunicatorAndLeaveNoMessageForTheNext) {
  int granted = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &granted);
  const int before = last_of_many_communicators();
  for (int round = 0; round < 3; ++round) {
    comm::mpi::Session session(*comm::mpi::running_world());
    comm::World& world = session.world();
    for (int engines = 0; engines < 12; ++engines) {
      with_engine(session, [](Engine& engine) {
        engine.add_process_set({0});
        all_reduce(engine, "sum", Tensor::zeros(engine.device(), {100000})).wait();
      });
      const auto transport = world.duplicate_transport();
      const auto mailbox = transport->open_mailbox();
      std::vector<comm::Message> outgoing;
      std::vector<comm::Message> incoming;
      for (int poll = 0; poll < 3; ++poll) mailbox->exchange(outgoing, incoming);
      EXPECT_TRUE(incoming.empty());
      world.barrier();
      for (const std::size_t size : {1, 1000000})
        outgoing.push_back({(world.rank() + 1) % world.size(), std::string(size, 'x')});
      mailbox->exchange(outgoing, incoming);
    }
    EXPECT_LT(last_of_many_communicators(), before + 12);
    session.finish();
    EXPECT_EQ(last_of_many_communicators(), before);
  }
  MPI_Finalize();
}

TEST(Ranks, RefuseAnMpiWithoutThreads) {
  MPI_Init(nullptr, nullptr);
  int granted = 0;
  MPI_Query_thread(&granted);
  ASSERT_LT(granted, MPI_THREAD_SERIALIZED);
  EXPECT_THAT(error_from([] { comm::mpi::Session(comm::mpi::ExternalCommunicator{MPI_Comm_c2f(MPI_COMM_WORLD)}); }),
              Says("MPI_THREAD_SERIALIZED", "MPI_Init_thread"));
  MPI_Finalize();
}

/// The buffers are large enough to be unmapped when freed, so MPI's later polls would crash on them.
TEST(Ranks, GiveUpInTheMiddleOfATransfer) {
  comm::mpi::Session session(comm::mpi::SessionOptions{});
  for (int round = 0; round < 3; ++round) {
    const auto device = cpu::make_device();
    Engine engine(session.world(), *device);
    const comm::Handle handle = all_to_all(engine, "x", Tensor::zeros(*device, {20 << 20}));
    std::this_thread::sleep_for(std::chrono::milliseconds(3 + 5 * session.world().rank() + round));
  }
  for (int round = 0; round < 100; ++round) session.world().barrier();
  session.finish();
}

/// The watchdog must end this job.
TEST(Ranks, Stall) {
  const auto work = [](Engine& engine) {
    if (engine.world().rank() == 1) std::this_thread::sleep_for(std::chrono::minutes(5));
    all_reduce(engine, "loss", Tensor::zeros(engine.device(), {})).wait();
  };
  on_all_ranks(work, short_stall_timeout);
}

}  // namespace
}  // namespace ringfuse::testing

int main(int count, char** words) {
  ringfuse::testing::arguments.assign(words + 1, words + count);
  ::testing::InitGoogleTest();
  ::testing::GTEST_FLAG(filter) = "Ranks." + ringfuse::testing::arguments.at(0) + "*";

  return RUN_ALL_TESTS() != 0 || ::testing::UnitTest::GetInstance()->test_to_run_count() != 1 ? 1 : 0;
}
